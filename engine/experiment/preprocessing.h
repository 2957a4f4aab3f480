// Deriving what a config leaves open about how images reach the model. What comes out is written into the
// config, and so is stored with the run and its weights.
#pragma once

#include "engine/data/sample_source.h"
#include "engine/experiment/start.h"

namespace dtengine {

/// From the weights, from the training transforms, and from `data`, which may be null.
void derive_preprocessing(LoadedConfig& loaded, const Start& start, int channels, const SampleSource* data);

}  // namespace dtengine
