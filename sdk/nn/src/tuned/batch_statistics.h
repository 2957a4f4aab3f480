// The arithmetic of layers/norm_arithmetic.h in plain loops. On a CPU, its thirty calls of ATen for each
// layer would take a twentieth of a small model's step, on one thread.
#pragma once

#include "layers/norm_arithmetic.h"

namespace dtengine::tuned {

/// As `step_from_batch`.
NormStep step_from_powers(const BatchNorm& norm, const at::Tensor& powers, int64_t values);

/// As `norm_gradients`.
NormGradients gradients_from_sums(const NormStep& step, const at::Tensor& sums, bool needs_dx);

}  // namespace dtengine::tuned
