#pragma once

#include "engine/train/stepper.h"

namespace dtengine {

/// Throws, on every rank, an Error that names the step and its samples, if the report shows that training
/// cannot go on. Under loss scaling a few overflows in a row are normal, and are only counted in `state`.
void check_for_divergence(const Training& training, const StepReport& report, double rate, RunState& state);

}  // namespace dtengine
