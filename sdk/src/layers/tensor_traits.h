// Questions that the tuned layers ask about their arguments.
#pragma once

#include "dtengine/layers/conv.h"

namespace dtengine {

inline bool is_cpu_float(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat;
}

inline bool is_cpu_float_or_bf16(const at::Tensor& tensor) {
  return is_cpu_float(tensor) || (tensor.is_cpu() && tensor.scalar_type() == at::kBFloat16);
}

/// Undefined stays undefined.
inline at::Tensor channels_last(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

/// For the backward pass of a tuned layer, which would otherwise count as a constant.
inline void refuse_second_derivative() {
  TORCH_CHECK(
      !at::GradMode::is_enabled(),
      "the tuned layers have no second derivative, so create_graph needs `kernels: aten` in the config");
}

inline bool both_are(const Extent& extent, int64_t value) {
  return extent->at(0) == value && extent->at(1) == value;
}

}  // namespace dtengine
