#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dtengine/block.h"
#include "dtengine/layers/conv.h"
#include "dtengine/layers/norm.h"

namespace dtengine {

/// What the convolution and the norm are called within their owner. Dots nest, as in "downsample.0".
struct LayerNames {
  std::string conv;
  std::string norm;  ///< Empty for a layer without a norm.
};

/// Convolution, norm, residual and activation as one layer whose inside can be swapped.
///
/// The convolution and the norm are registered with the layer's owner, not with the layer, so that their
/// parameters can have the names they have in PyTorch: `conv1.weight` beside `bn1.weight`. The owner calls
/// only the layer, so a swap takes effect, which it would not with `Module::replace_module` alone.
class ConvLayer : public torch::nn::Module {
 public:
  /// Adds a new convolution, and a batch norm if one is named, to `owner`.
  static std::shared_ptr<ConvLayer> create(torch::nn::Module& owner, const LayerNames& names,
                                           const ConvShape& shape, Activation activation = Activation::kNone);

  /// Adds existing modules to `owner`. `norm` may be null.
  static std::shared_ptr<ConvLayer> adopt(torch::nn::Module& owner, const LayerNames& names,
                                          std::shared_ptr<Conv> conv, std::shared_ptr<Norm> norm,
                                          Activation activation = Activation::kNone);

  /// activation(norm(conv(input)) + residual)
  at::Tensor forward(const at::Tensor& input, const at::Tensor& residual = {});

  /// Puts `block` in the place of the convolution and the norm, under the convolution's name.
  void replace_with(std::shared_ptr<Block> block);

  /// Both are null while a block stands in for them.
  const std::shared_ptr<Conv>& conv() const { return conv_; }
  const std::shared_ptr<Norm>& norm() const { return norm_; }
  const std::shared_ptr<Block>& block() const { return block_; }

 private:
  /// Where a module is registered. The parent outlives the layer's use: it is part of the same model.
  struct Slot {
    torch::nn::Module* parent = nullptr;
    std::string name;
  };

  static Slot make_slot(torch::nn::Module& owner, const std::string& path);

  Slot conv_slot_;
  Slot norm_slot_;
  std::shared_ptr<Conv> conv_;
  std::shared_ptr<Norm> norm_;
  std::shared_ptr<Block> block_;
  Activation activation_ = Activation::kNone;
};

/// Every ConvLayer within `root`, those inside blocks too, under the full name of its convolution.
std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> conv_layers(const torch::nn::Module& root);

}  // namespace dtengine
