// Takes the place of this folder's other sources where LibTorch has no CUDA.
#include "gpu/layers.h"

namespace dtengine::gpu {

std::optional<at::Tensor> fused_layer(const at::Tensor&, std::span<const tuned::Branch>, const Epilogue&) {
  return std::nullopt;
}

std::optional<at::Tensor> linear(const at::Tensor&, const at::Tensor&, const at::Tensor&, Activation) {
  return std::nullopt;
}

std::optional<at::Tensor> layer_norm(const at::Tensor&, const at::Tensor&, const at::Tensor&, double) {
  return std::nullopt;
}

std::optional<at::Tensor> scale_and_add(const at::Tensor&, const at::Tensor&, const at::Tensor&) {
  return std::nullopt;
}

std::optional<at::Tensor> max_pool(const at::Tensor&, const kernels::Window&) {
  return std::nullopt;
}

std::optional<at::Tensor> global_average_pool(const at::Tensor&) {
  return std::nullopt;
}

}  // namespace dtengine::gpu
