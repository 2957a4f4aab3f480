#pragma once

#include "engine/train/experiment.h"

namespace dtengine {

/// Throws what the first step of a run would, at the cost of a few images. The model is of no use afterwards.
void try_first_step(const Experiment& experiment);

}  // namespace dtengine
