// Batch norm, residual and activation as one autograd node.
#pragma once

#include "dtengine/layers/norm.h"

namespace dtengine {

/// Whether everything is float32 on the CPU, and any residual has the input's shape.
bool can_fuse_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue);

/// The result is channels-last. In training, updates the norm's running statistics.
at::Tensor fused_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue);

}  // namespace dtengine
