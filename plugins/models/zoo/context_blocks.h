// Blocks that give each pixel something of the whole image, in ZCls's forms and with its names.
#pragma once

#include "network.h"

namespace zoo {

inline std::shared_ptr<ConvLayer> new_pointwise(torch::nn::Module& owner, const LayerNames& names,
                                                int64_t inputs, int64_t outputs) {
  auto layer = ConvLayer::create(owner, names,
                                 {.in_channels = inputs, .out_channels = outputs, .kernel = 1, .bias = true});
  // A block that ends in a norm starts as the identity.
  if (layer->norm()) layer->norm()->as<dtengine::BatchNorm>()->weight.detach().zero_();
  return layer;
}

/// [N, C, H, W] to [N, H * W, C]
inline at::Tensor as_tokens(const at::Tensor& images) {
  return images.permute({0, 2, 3, 1}).flatten(1, 2);
}

/// The mean of the pixels, weighted by the softmax of `scores` [N, 1, H, W].
inline at::Tensor attention_pool(const at::Tensor& input, const at::Tensor& scores) {
  return at::bmm(scores.flatten(2).softmax(2), as_tokens(input)).view({-1, input.size(1), 1, 1});
}

/// GCNet's (Cao et al., 2019).
class GlobalContext : public torch::nn::Module {
 public:
  GlobalContext(int64_t channels, int64_t squeezed)
      : scores_(new_pointwise(*this, {"w_k"}, channels, 1)),
        first_(new_pointwise(*this, {"w_v1"}, channels, squeezed)),
        norm_(register_module("ln", std::make_shared<dtengine::LayerNorm2d>(squeezed, 1e-5))),
        second_(new_pointwise(*this, {"w_v2"}, squeezed, channels)) {}

  at::Tensor forward(const at::Tensor& input) {
    const at::Tensor context = first_->forward(attention_pool(input, scores_->forward(input)));
    return input + second_->forward(norm_->forward(context, {.activation = Activation::kRelu}));
  }

 private:
  std::shared_ptr<ConvLayer> scores_;
  std::shared_ptr<ConvLayer> first_;
  std::shared_ptr<dtengine::LayerNorm2d> norm_;
  std::shared_ptr<ConvLayer> second_;
};

/// The embedded Gaussian form (Wang et al., 2018), with keys and values at half the resolution.
class NonLocal : public torch::nn::Module {
 public:
  explicit NonLocal(int64_t channels)
      : queries_(new_pointwise(*this, {"w_theta"}, channels, channels / 2)),
        keys_(new_pointwise(*this, {"w_phi.0"}, channels, channels / 2)),
        values_(new_pointwise(*this, {"w_g.0"}, channels, channels / 2)),
        output_(new_pointwise(*this, numbered("w_z", 0), channels / 2, channels)) {}

  at::Tensor forward(const at::Tensor& input) {
    const auto pooled = [&](ConvLayer& layer) {
      const dtengine::Extent window(
          {std::min<int64_t>(input.size(2), 2), std::min<int64_t>(input.size(3), 2)});
      return as_tokens(dtengine::max_pool(layer.forward(input), window, window, 0));
    };
    const at::Tensor mixed =
        dtengine::attention(as_tokens(queries_->forward(input)), pooled(*keys_), pooled(*values_), 1);
    return output_->forward(mixed.unflatten(1, input.sizes().slice(2)).permute({0, 3, 1, 2}), input);
  }

 private:
  std::shared_ptr<ConvLayer> queries_;
  std::shared_ptr<ConvLayer> keys_;
  std::shared_ptr<ConvLayer> values_;
  std::shared_ptr<ConvLayer> output_;
};

/// The same with one attention map for all pixels (Cao et al., 2019).
class SimplifiedNonLocal : public torch::nn::Module {
 public:
  explicit SimplifiedNonLocal(int64_t channels)
      : scores_(new_pointwise(*this, {"w_k"}, channels, 1)),
        output_(new_pointwise(*this, numbered("w_v", 0), channels, channels)) {}

  at::Tensor forward(const at::Tensor& input) {
    return input + output_->forward(attention_pool(input, scores_->forward(input)));
  }

 private:
  std::shared_ptr<ConvLayer> scores_;
  std::shared_ptr<ConvLayer> output_;
};

}  // namespace zoo
