// Telling whether data is still the same, wherever it lies and without reading all of it.
#pragma once

#include <string>
#include <vector>

#include "engine/data/sample_source.h"

namespace dtengine {

struct Fingerprint {
  /// Stands for an image that is missing, empty or cannot be read.
  static constexpr int32_t kNoImage = 0;

  /// Version 1 is that of 0.2. It took the size of a mask, or of an image in a shard, for part of
  /// `annotations`.
  static constexpr int kVersion = 2;

  int version = kVersion;
  /// The size, the classes and the labels, in words. A checkpoint of 0.1 has nothing else.
  std::string labels = "none";
  uint64_t annotations = 0;  ///< The samples' relative names, boxes and outlines.
  /// For each sample, a hash of its image and of any mask. Of large data, most images count only by their
  /// size.
  at::Tensor images;
  /// For each class, a hash of its samples that does not depend on the class's name or position.
  std::vector<uint64_t> classes;
};

/// Two fingerprints can be compared only if they are of one `version`.
Fingerprint take_fingerprint(const SampleSource& source, int version = Fingerprint::kVersion);

/// The same wherever the data set lies.
std::string relative_name(const SampleOrigin& origin);

/// The names that `source` has for the classes that a model was trained on, in the model's order. A class
/// that lacks its name is recognised by its samples. Throws InputError if any class has no counterpart.
std::vector<std::string> follow_classes(const SampleSource& source, const std::vector<std::string>& names,
                                        const Fingerprint& trained_on);

}  // namespace dtengine
