#pragma once

#include <string>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/transform.h"
#include "engine/data/options.h"

namespace dtengine {

/// A data set with its transforms, giving decoded samples under the model's labels.
class SampleSource {
 public:
  /// Throws InputError if the data set cannot be opened or is empty.
  explicit SampleSource(const SplitOptions& options);

  const DatasetInfo& info() const { return info_; }

  /// Relabels by name, so that a class that is missing here shifts no other. Throws InputError if a sample
  /// has a class that is not among `class_names`.
  void use_classes(const std::vector<std::string>& class_names);

  /// Safe on any thread. An error names the sample.
  Sample load(int64_t index, const Rng& rng) const;

  SampleFacts facts(int64_t index) const;
  std::string name_of(int64_t index) const;

  /// Changes if samples are added, removed or relabelled, or the classes change.
  std::string fingerprint() const;

 private:
  int64_t model_label(int64_t label) const;

  Plugin<Dataset> dataset_;
  std::vector<Plugin<Transform>> transforms_;
  DatasetInfo info_;
  std::vector<int64_t> model_labels_;
};

}  // namespace dtengine
