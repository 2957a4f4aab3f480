#include "dtengine/layers/transformer.h"

#include <ATen/record_function.h>

#include <cmath>

#include "dtengine/error.h"
#include "dtengine/layers/functional.h"
#include "layers/products.h"
#include "tuned/row_layers.h"

namespace dtengine {
namespace {

at::Tensor normalize_rows(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                          double eps) {
  RECORD_USER_SCOPE("layer_norm");
  if (const auto output = tuned::layer_norm(input, weight, bias, eps)) return *output;
  return at::layer_norm(input, weight.sizes(), weight, bias, eps);
}

void require_whole_heads(int64_t channels, int64_t heads) {
  if (heads < 1 || channels % heads != 0)
    throw Error(
        concat("attention over ", channels, " channels cannot have ", heads, " heads; choose a divisor"));
}

}  // namespace

at::Tensor Linear::forward(const at::Tensor& input, Activation activation) const {
  return apply_linear_steps(input, std::array{LinearStep::of(*this, activation)});
}

Mlp::Mlp(int64_t channels, int64_t hidden, Activation activation)
    : first_(register_module("fc1", std::make_shared<Linear>(channels, hidden))),
      second_(register_module("fc2", std::make_shared<Linear>(hidden, channels))),
      activation_(activation) {}

at::Tensor Mlp::forward(const at::Tensor& input) const {
  return apply_linear_steps(input,
                            std::array{LinearStep::of(*first_, activation_), LinearStep::of(*second_)});
}

LayerNorm::LayerNorm(int64_t channels, double eps)
    : weight(register_parameter("weight", torch::ones({channels}))),
      bias(register_parameter("bias", torch::zeros({channels}))),
      eps_(eps) {}

at::Tensor LayerNorm::forward(const at::Tensor& input) const {
  return normalize_rows(input, weight, bias, eps_);
}

LayerNorm2d::LayerNorm2d(int64_t channels, double eps)
    : weight(register_parameter("weight", torch::ones({channels}))),
      bias(register_parameter("bias", torch::zeros({channels}))),
      eps_(eps) {}

at::Tensor LayerNorm2d::forward(const at::Tensor& input, const Epilogue& epilogue) {
  return epilogue.apply(
      normalize_rows(input.permute({0, 2, 3, 1}), weight, bias, eps_).permute({0, 3, 1, 2}));
}

Attention::Attention(int64_t channels, int64_t heads, bool has_qkv_bias)
    : heads_(heads),
      qkv_(register_module("qkv", std::make_shared<Linear>(channels, 3 * channels, has_qkv_bias))),
      projection_(register_module("proj", std::make_shared<Linear>(channels, channels))) {
  require_whole_heads(channels, heads);
}

at::Tensor Attention::forward(const at::Tensor& tokens) const {
  return projection_->forward(attend({qkv_->forward(tokens)}, heads_));
}

MultiheadAttention::MultiheadAttention(int64_t channels, int64_t heads)
    : heads_(heads),
      queries_(register_module("q_proj", std::make_shared<Linear>(channels, channels))),
      keys_(register_module("k_proj", std::make_shared<Linear>(channels, channels))),
      values_(register_module("v_proj", std::make_shared<Linear>(channels, channels))),
      projection_(register_module("out_proj", std::make_shared<Linear>(channels, channels))) {
  require_whole_heads(channels, heads);
  // Xavier's bound for the three as one matrix.
  const double bound = std::sqrt(6 / static_cast<double>(4 * channels));
  for (const auto& layer : {queries_, keys_, values_}) layer->weight.detach().uniform_(-bound, bound);
  for (const auto& layer : {queries_, keys_, values_, projection_}) layer->bias.detach().zero_();
}

at::Tensor MultiheadAttention::forward(const at::Tensor& queries, const at::Tensor& keys,
                                       const at::Tensor& values, const at::Tensor& mask) const {
  return projection_->forward(
      attend({queries_->forward(queries), keys_->forward(keys), values_->forward(values)}, heads_, mask));
}

LayerScale::LayerScale(int64_t channels, double start)
    : gamma(register_parameter("gamma", torch::full({channels}, start))) {}

at::Tensor LayerScale::forward(const at::Tensor& input) const {
  return scale_and_add(input, gamma);
}

at::Tensor DropPath::forward(const at::Tensor& branch, const at::Tensor& residual,
                             const at::Tensor& scale) const {
  if (!drops()) return scale_and_add(branch, scale, residual);
  std::vector<int64_t> sizes(branch.dim(), 1);
  sizes[0] = branch.size(0);
  const at::Tensor kept =
      at::rand(sizes, branch.options().dtype(at::promote_types(branch.scalar_type(), at::kFloat)))
          .ge_(rate_) /
      (1 - rate_);
  return scale_and_add(branch, scale.defined() ? kept * scale : kept, residual);
}

}  // namespace dtengine
