// Questions that the tuned layers ask about their arguments.
#pragma once

#include <ATen/autocast_mode.h>

#include <optional>

#include "dtengine/layers/conv.h"
#include "dtengine/tuning.h"

namespace dtengine {

inline bool is_cpu_float(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat;
}

inline bool is_cpu_float_or_bf16(const at::Tensor& tensor) {
  return is_cpu_float(tensor) || (tensor.is_cpu() && tensor.scalar_type() == at::kBFloat16);
}

inline bool suits_tuned_kernels(const at::Tensor& input) {
  return tuned_kernels_enabled() && input.numel() > 0 && is_cpu_float_or_bf16(input);
}

/// What a product of `input` and float32 weights has on the CPU, if the tuned kernels compute that.
inline std::optional<at::ScalarType> product_type(const at::Tensor& input) {
  const bool casts = at::autocast::is_autocast_enabled(at::kCPU);
  const at::ScalarType type = casts ? at::autocast::get_autocast_dtype(at::kCPU) : input.scalar_type();
  return type == (casts ? at::kBFloat16 : at::kFloat) ? std::optional(type) : std::nullopt;
}

/// Undefined stays undefined.
inline at::Tensor channels_last(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

/// Whether a backward pass may overwrite the gradient that it was given.
inline bool is_unshared(const at::Tensor& gradient) {
  return gradient.use_count() == 1 && gradient.storage().use_count() == 1;
}

/// For the backward pass of a tuned layer, which would otherwise count as a constant.
inline void refuse_second_derivative() {
  TORCH_CHECK(
      !at::GradMode::is_enabled(),
      "the tuned layers have no second derivative, so create_graph needs `kernels: aten` in the config");
}

/// If it is not, ATen has the words for what is wrong.
inline bool is_pooling_window(const Extent& kernel, const Extent& stride, const Extent& padding) {
  const auto is_right = [&](int axis) {
    return kernel->at(axis) >= 1 && stride->at(axis) >= 1 && padding->at(axis) >= 0 &&
           2 * padding->at(axis) <= kernel->at(axis);
  };
  return is_right(0) && is_right(1);
}

inline bool both_are(const Extent& extent, int64_t value) {
  return extent->at(0) == value && extent->at(1) == value;
}

}  // namespace dtengine
