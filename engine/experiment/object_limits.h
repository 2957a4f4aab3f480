// A detector, and a metric, keep only so many detections of an image. On images with more objects than that
// they would miss the rest, so limits that the config leaves open follow the data. The engine knows the
// limits by their names: `max_detections`, and a model's `queries` and its options that end in `proposals`.
#pragma once

#include "engine/experiment/open_data.h"

namespace dtengine {

/// Detectors' defaults are made for COCO, whose images have fewer objects than this.
inline constexpr int64_t kUsualMaxObjects = 100;

/// With tiles, a model's limits are for one tile, and a metric counts the detections of all tiles.
///
/// A limit that is raised goes into the config, and so is stored with the run and its weights. A run that
/// resumes keeps the limits that it has. A model's limit that the user has set below the objects is refused.
void fit_model_limits(ConfigDraft& draft, const ModelSource& model_source, const Datasets& data);
/// Comes after `fit_model_limits`, as a metric should count all that the model gives.
void fit_metric_limits(ConfigDraft& draft, const ModelSource& model_source, const Datasets& data);

struct DetectionLimit {
  std::string key;  ///< The dotted key that sets it.
  int64_t detections = 0;
};

/// The most objects that the model can find in one input. Nothing for a model that has no such option.
std::optional<DetectionLimit> detection_limit_of(const Component<Model>& model);

}  // namespace dtengine
