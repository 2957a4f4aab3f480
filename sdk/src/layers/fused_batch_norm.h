// Batch norm, residual and activation as one autograd node, with statistics that may span ranks.
#pragma once

#include "dtengine/layers/norm.h"

namespace dtengine {

/// Whether the tuned kernels are on and apply: everything is float32 on the CPU, in one shape.
bool suits_tuned_passes(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue);

/// In training, updates the norm's running statistics.
at::Tensor fused_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue);

}  // namespace dtengine
