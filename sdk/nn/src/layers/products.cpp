#include "layers/products.h"

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <ATen/record_function.h>

#include <cmath>

#include "dtengine/error.h"
#include "dtengine/layers/functional.h"
#include "dtengine/text.h"
#include "dtengine/tuning.h"
#include "gpu/layers.h"
#include "tuned/fused_layer.h"
#include "tuned/low_rank.h"
#include "tuned/row_layers.h"

namespace dtengine {
namespace {

/// As 1x1 convolutions, on an image for each row.
std::optional<at::Tensor> tuned_linear_steps(const at::Tensor& input, std::span<const LinearStep> steps) {
  if (!tuned_kernels_enabled()) return std::nullopt;
  // With few rows, rearranging the weights would take longer than multiplying them. Inference does it once.
  const int64_t min_rows = BatchInvariance::is_wanted() || !at::GradMode::is_enabled() ? 1 : 64;
  if (!input.is_cpu() || input.dim() < 2 || input.numel() < min_rows * std::max<int64_t>(input.size(-1), 1))
    return std::nullopt;
  const auto as_pixels = [](const at::Tensor& rows) {
    return rows.reshape({-1, 1, 1, rows.size(-1)}).permute({0, 3, 1, 2});
  };
  // With many rows, a packed copy of a frozen backbone would save too little time to be worth its memory.
  const bool keeps_frozen = input.numel() < 1024 * input.size(-1);
  std::vector<ConvShape> shapes(steps.size());
  std::vector<tuned::Branch> branches(steps.size());
  std::vector<tuned::Layer> layers;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& [weight, bias, low_rank] = steps[i].weights;
    if (weight.dim() != 2) return std::nullopt;
    shapes[i] = {.in_channels = weight.size(1), .out_channels = weight.size(0), .kernel = 1};
    branches[i] = {
        .shape = &shapes[i],
        .weight = as_pixels(weight),
        .bias = bias,
        .weight_is_temporary = !steps[i].has_own_weights || !(weight.requires_grad() || keeps_frozen)};
    if (low_rank && !tuned::add_low_rank(branches[i], *low_rank)) return std::nullopt;
    layers.push_back({{&branches[i], 1}, steps[i].activation});
  }
  const std::optional<at::Tensor> output = tuned::fused_layers(as_pixels(input), layers, {});
  if (!output) return std::nullopt;
  std::vector<int64_t> sizes = input.sizes().vec();
  sizes.back() = output->size(1);
  return output->permute({0, 2, 3, 1}).view(sizes);
}

/// The product with a weight and its low-rank update, without merging the two.
at::Tensor product_with_low_rank(const at::Tensor& input, const LayerWeights& weights,
                                 const LowRankUpdate& update) {
  const at::Tensor narrow = fully_connected(kept_inputs(input, update), update.down, {});
  return fully_connected(input, weights.weight, weights.bias) +
         fully_connected(narrow * update.scale, update.up, {});
}

at::Tensor apply_linear_step(const at::Tensor& input, const LinearStep& step) {
  const LayerWeights& weights = step.weights;
  const Epilogue epilogue{.activation = step.activation};
  if (weights.low_rank) return epilogue.apply(product_with_low_rank(input, weights, *weights.low_rank));
  if (gpu::has_kernels_for(input)) {
    if (const auto output = gpu::linear(input, weights.weight, weights.bias, step.activation)) return *output;
  }
  return epilogue.apply(at::linear(input, weights.weight, weights.bias));
}

/// The mask as [1 or N, 1 or queries, keys].
at::Tensor checked_mask(const at::Tensor& mask, const at::Tensor& queries, const at::Tensor& keys) {
  if (!mask.defined()) return mask;
  const std::array<int64_t, 3> whole = {queries.size(0), queries.size(1), keys.size(1)};
  if (mask.scalar_type() != at::kBool || !at::is_expandable_to(mask.sizes(), whole)) {
    throw Error(concat("attention was given a mask of ", mask.scalar_type(), ' ', mask.sizes(),
                       "; it must be bool, and broadcast to ", at::IntArrayRef(whole)));
  }
  at::Tensor shaped = mask;
  while (shaped.dim() < 3) shaped = shaped.unsqueeze(0);
  return shaped.size(2) == keys.size(1) ? shaped : shaped.expand({-1, -1, keys.size(1)});
}

/// Of [N, heads, tokens, width]. A GPU's fused kernels get no mask, since they have faults with one
/// (pytorch/pytorch#196678 and #191937).
at::Tensor attend_by_head(const std::vector<at::Tensor>& qkv, const at::Tensor& mask) {
  if (!mask.defined()) return at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]);
  if (mask.is_cpu()) return at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], mask.unsqueeze(1));
  const at::Tensor scores = at::matmul(qkv[0] / std::sqrt(static_cast<double>(qkv[0].size(3))), qkv[1].mT());
  return at::matmul(scores.masked_fill(~mask.unsqueeze(1), -INFINITY).softmax(3).to(qkv[2].dtype()), qkv[2]);
}

}  // namespace

at::Tensor kept_inputs(const at::Tensor& input, const LowRankUpdate& update) {
  return update.dropout > 0 ? at::dropout(input, update.dropout, /*train=*/true) : input;
}

at::Tensor apply_linear_steps(const at::Tensor& input, std::span<const LinearStep> steps) {
  RECORD_USER_SCOPE("fully_connected");
  if (const auto output = tuned_linear_steps(input, steps)) return *output;
  at::Tensor x = input;
  for (const LinearStep& step : steps) x = apply_linear_step(x, step);
  return x;
}

at::Tensor attend(const std::vector<at::Tensor>& inputs, int64_t heads, const at::Tensor& mask) {
  RECORD_USER_SCOPE("attention");
  std::vector<at::Tensor> qkv = inputs.size() == 1 ? inputs[0].chunk(3, -1) : inputs;
  if (qkv.size() != 3 || qkv[0].dim() != 3 || qkv[1].dim() != 3 || qkv[1].sizes() != qkv[2].sizes() ||
      qkv[0].size(0) != qkv[1].size(0) || qkv[0].size(2) != qkv[1].size(2) || heads < 1 ||
      qkv[0].size(2) % heads != 0) {
    throw Error(concat("attention with ", heads, " heads was given queries of ", qkv.front().sizes(),
                       " and values of ", qkv.back().sizes(),
                       "; each must be [N, tokens, C], with C a multiple of the heads"));
  }
  const at::Tensor allowed = checked_mask(mask, qkv[0], qkv[1]);
  if (const auto output = tuned::attention(inputs, heads, allowed)) return *output;
  for (at::Tensor& part : qkv) part = part.unflatten(2, {heads, -1}).transpose(1, 2);
  return attend_by_head(qkv, allowed).transpose(1, 2).flatten(2);
}

}  // namespace dtengine
