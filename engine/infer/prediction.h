#pragma once

#include "engine/experiment/experiment.h"

namespace dtengine {

/// The model's predictions for a normalised batch, with objects in the stored images' pixels, and decoded by
/// the task. Padding changes what a model sees near the edges, so each image gets only what it would get
/// alone.
Predictions predict(const Experiment& experiment, const Batch& batch);

/// One image's instances, in the stored image's pixels.
std::vector<Object> objects_of(const Instances& found, const Original& original);

}  // namespace dtengine
