#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dtengine/block.h"
#include "dtengine/layers/conv.h"
#include "dtengine/layers/norm.h"

namespace dtengine {
class TunedLayers;  // The SDK's own, and so not exported.
}  // namespace dtengine

#pragma GCC visibility push(default)
namespace dtengine {

class LearnableAffine;

/// The names of the convolution and the norm within their owner. Dots nest, as in "downsample.0".
struct LayerNames {
  std::string conv;
  std::string norm;  ///< Empty for a layer without a norm.
};

/// Further maps that one layer of a chain reads. Along the channels it gets `maps`, then the inputs of the
/// `earlier_layers`, and last its own input.
struct ChainJoin {
  size_t layer = 0;
  std::vector<at::Tensor> maps;
  std::vector<size_t> earlier_layers;  ///< In ascending order.
};

/// Convolution, norm, residual and activation as one layer, in which a block can replace the first two.
///
/// The convolution and the norm are registered with the layer's owner, not with the layer, so that their
/// parameters can have the names they have in PyTorch: `conv1.weight` beside `bn1.weight`. The owner calls
/// only the layer, so a swap takes effect, which it would not with `Module::replace_module` alone.
class ConvLayer : public torch::nn::Module {
 public:
  /// The layer itself, which has no parameters, is registered under its convolution's name plus this suffix.
  static constexpr std::string_view kSuffix = ":layer";

  /// Adds a new convolution, and a norm if one is named, to `owner`.
  static std::shared_ptr<ConvLayer> create(torch::nn::Module& owner, const LayerNames& names,
                                           const ConvShape& shape, Activation activation = Activation::kNone,
                                           const NormOptions& norm = {});

  /// Adds existing modules to `owner`. `norm` may be null.
  static std::shared_ptr<ConvLayer> adopt(torch::nn::Module& owner, const LayerNames& names,
                                          std::shared_ptr<Conv> conv, std::shared_ptr<Norm> norm,
                                          Activation activation = Activation::kNone);

  /// Makes `affine` follow the activation. On the CPU it then costs no pass over memory. The caller registers
  /// it, and it stays when a block replaces the convolution.
  void end_with(std::shared_ptr<LearnableAffine> affine) { affine_ = std::move(affine); }

  /// activation(norm(conv(input)) + residual)
  at::Tensor forward(const at::Tensor& input, const at::Tensor& residual = {}) {
    return forward_with(input, {.residual = residual, .activation = activation_});
  }
  /// Applies `epilogue` in place of the layer's own activation. It is for a layer within a block.
  at::Tensor forward_with(const at::Tensor& input, const Epilogue& epilogue);

  /// Runs the layers in order, and the last one adds the residual. On the CPU this is faster than calling
  /// each, and takes less memory, because a layer normalises the previous layer's output as it reads it.
  static at::Tensor chain(std::span<const std::shared_ptr<ConvLayer>> layers, const at::Tensor& input,
                          const at::Tensor& residual = {});
  /// A chain in which one layer reads a concatenation. On the CPU, that is never stored.
  static at::Tensor joined_chain(std::span<const std::shared_ptr<ConvLayer>> layers, const at::Tensor& input,
                                 const ChainJoin& join);
  /// The label of a chain in a profile, for the time that is not put down to one of its layers.
  static constexpr const char* kChainLabel = "chain";

  /// The convolution and its batch norm, or the block, as one convolution in evaluation mode.
  FusedConv folded() const;

  /// Puts `block` in the place of the convolution and the norm, under the convolution's name.
  void replace_with(std::shared_ptr<Block> block);
  /// Removes the block. The convolution returns with the block's fused kernel, and the norm only adds its
  /// bias. A convolution without a norm takes the bias itself, even if it had none.
  void fuse();

  /// The convolution's shape, even while a block replaces it.
  const ConvShape& shape() const { return shape_; }
  /// Gives the convolution another stride or a bias, and keeps its weights. Throws if there is a block.
  void reshape(const ConvShape& shape);

  /// Sets the layer's label in profiles. The engine gives each layer its full name.
  void set_label(std::string label) { label_ = std::move(label); }

  /// The convolution and the norm are null while a block replaces them.
  const std::shared_ptr<Conv>& conv() const { return conv_; }
  const std::shared_ptr<Norm>& norm() const { return norm_; }
  const std::shared_ptr<Block>& block() const { return block_; }

 private:
  friend class TunedLayers;

  /// Where a module is registered. The parent outlives the layer's use: it is part of the same model.
  struct Slot {
    torch::nn::Module* parent = nullptr;
    std::string name;
  };

  /// The result of the tuned kernels, or an undefined tensor if they do not take the chain.
  static at::Tensor tuned_chain(std::span<const std::shared_ptr<ConvLayer>> layers, const at::Tensor& input,
                                const at::Tensor& residual, const ChainJoin* join);
  static Slot make_slot(torch::nn::Module& owner, const std::string& path);
  at::Tensor forward_before_affine(const at::Tensor& input, const Epilogue& epilogue);
  void install_conv(const at::Tensor& weight, const at::Tensor& bias, const at::TensorOptions& type);

  Slot conv_slot_;
  Slot norm_slot_;
  ConvShape shape_;
  std::shared_ptr<Conv> conv_;
  std::shared_ptr<Norm> norm_;
  std::shared_ptr<Block> block_;
  std::shared_ptr<BatchNorm> displaced_norm_;
  Activation activation_ = Activation::kNone;
  std::shared_ptr<LearnableAffine> affine_;
  std::string label_ = "convolution";
};

/// Every ConvLayer within `root`, those inside blocks too, under the full name of its convolution.
std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> conv_layers(const torch::nn::Module& root);

/// The module at the dotted `path` within `owner`. Missing modules on the path are added, empty.
torch::nn::Module& submodule(torch::nn::Module& owner, const std::string& path);

/// Registers `module` at the dotted `path`, and returns it.
template <class T>
std::shared_ptr<T> add_module(torch::nn::Module& owner, const std::string& path, std::shared_ptr<T> module) {
  const size_t dot = path.rfind('.');
  return submodule(owner, dot == std::string::npos ? "" : path.substr(0, dot))
      .register_module(path.substr(dot + 1), std::move(module));
}

}  // namespace dtengine
#pragma GCC visibility pop
