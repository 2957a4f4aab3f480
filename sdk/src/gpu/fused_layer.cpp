#include "gpu/depthwise.h"
#include "gpu/fused_sum.h"
#include "gpu/layers.h"
#include "gpu/sum_kernels.h"
#include "gpu/tensors.h"
#include "layers/plain_conv.h"

namespace dtengine::gpu {
namespace {

int64_t channels_after(const tuned::Branch& branch, const at::Tensor& input) {
  return branch.shape != nullptr ? branch.shape->out_channels : input.size(1);
}

bool suits(const tuned::Branch& branch, int64_t channels) {
  const BatchNorm* norm = branch.norm;
  if (norm == nullptr) return fits_channels(branch.bias, channels);
  return std::ranges::all_of(std::array{&norm->weight, &norm->bias, &norm->running_mean, &norm->running_var},
                             [&](const at::Tensor* numbers) { return fits_channels(*numbers, channels); });
}

/// A bias without a norm is left to the sum.
Summand summand_of(const tuned::Branch& branch, const at::Tensor& input) {
  const auto& [shape, weight, bias, is_temporary, norm] = branch;
  if (shape == nullptr) return {.x = input, .norm = norm};
  if (norm != nullptr && bias.defined()) return {.x = plain_conv(input, *shape, weight, bias), .norm = norm};
  const std::optional<at::Tensor> depthwise = depthwise_conv(input, *shape, weight);
  return {.x = depthwise ? *depthwise : plain_conv(input, *shape, weight, {}), .norm = norm, .bias = bias};
}

}  // namespace

std::optional<at::Tensor> fused_layer(const at::Tensor& input, std::span<const tuned::Branch> branches,
                                      const Epilogue& epilogue) {
  if (!has_kernels_for(input) || input.dim() != 4 || branches.size() > kMostTerms) return std::nullopt;
  const int64_t channels = channels_after(branches.back(), input);
  for (const tuned::Branch& branch : branches) {
    if (channels % kPack != 0 || channels_after(branch, input) != channels || !suits(branch, channels) ||
        (branch.norm == nullptr && branches.size() > 1))
      return std::nullopt;
  }

  // As in ATen, autocast decides a convolution's type, and a norm keeps its input's.
  const at::Tensor x = branches.back().shape != nullptr ? input.to(product_type(input)) : input;
  std::vector<Summand> summands;
  for (const tuned::Branch& branch : branches) {
    summands.push_back(summand_of(branch, x));
    TORCH_CHECK(summands.back().x.sizes() == summands.front().x.sizes(), "a block's branches give ",
                summands.front().x.sizes(), " and ", summands.back().x.sizes(), ", which cannot be added");
  }
  const auto& [first, norm, bias] = summands.front();
  if (norm == nullptr && !bias.defined()) return epilogue.apply(first);
  const at::Tensor& residual = epilogue.residual;
  const bool adds =
      !residual.defined() || (residual.device() == first.device() && residual.sizes() == first.sizes() &&
                              residual.scalar_type() == first.scalar_type());
  return adds ? fused_sum(summands, epilogue) : epilogue.apply(fused_sum(summands, {}));
}

std::optional<at::Tensor> linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                                 Activation activation) {
  // Without an activation, cuBLAS adds the bias for nothing.
  if (!has_kernels_for(input) || activation == Activation::kNone || weight.dim() != 2 ||
      weight.size(0) % kPack != 0 || !bias.defined() || !fits_channels(bias, weight.size(0)))
    return std::nullopt;
  const at::Tensor product = at::linear(input, weight);
  const Summand summand{.x = product.reshape({-1, weight.size(0)}), .bias = bias};
  return fused_sum({&summand, 1}, {.activation = activation}).view(product.sizes());
}

}  // namespace dtengine::gpu
