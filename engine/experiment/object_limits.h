// A detector, and a metric, keep only so many detections of an image. On images with more objects than that
// they would miss the rest, so limits that the config leaves open follow the data. The engine knows the
// limits by their names: `max_detections`, and a model's options that end in `proposals`.
#pragma once

#include "engine/data/sample_source.h"
#include "engine/experiment/config.h"

namespace dtengine {

/// A limit that is raised goes into the config, and so is stored with the run and its weights.
class ObjectLimits {
 public:
  ObjectLimits() = default;
  /// Either source may be null. A run that `resumes` keeps the limits that it has.
  ObjectLimits(const SampleSource* train, const SampleSource* val, bool resumes);

  void fit_model(LoadedConfig& loaded) const;
  /// After `fit_model`, as a metric should count all that the model gives.
  void fit_metrics(LoadedConfig& loaded) const;

 private:
  /// The most objects in one image.
  int64_t in_training_ = 0;
  int64_t in_validation_ = 0;
  bool resumes_ = false;
};

}  // namespace dtengine
