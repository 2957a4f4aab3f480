// Telling whether data is still the same, wherever it lies and without reading all of it.
#pragma once

#include <string>
#include <vector>

#include "engine/data/sample_source.h"

namespace dtengine {

struct Fingerprint {
  /// Stands for an image that is missing, empty or cannot be read.
  static constexpr int32_t kNoImage = 0;

  /// The size, the classes and the labels, in words. A checkpoint of 0.1 has nothing else.
  std::string labels = "none";
  uint64_t annotations = 0;  ///< The samples' relative names, boxes and outlines.
  /// For each sample, a hash of its file's size; for a few hundred of them, of the content too.
  at::Tensor images;
  /// For each class, a hash of its samples that does not depend on the class's name or position.
  std::vector<uint64_t> classes;
};

Fingerprint take_fingerprint(const SampleSource& source);

/// The same wherever the data set lies.
std::string relative_name(const SampleOrigin& origin);

/// The names that `source` has for the classes that a model was trained on, in the model's order. A class
/// that lacks its name is recognised by its samples. Throws InputError if any class has no counterpart.
std::vector<std::string> follow_classes(const SampleSource& source, const std::vector<std::string>& names,
                                        const Fingerprint& trained_on);

}  // namespace dtengine
