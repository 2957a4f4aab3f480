#pragma once

#include "dtengine/layers/conv_layer.h"

#pragma GCC visibility push(default)
namespace dtengine {

/// Squeeze-and-excitation (Hu et al., 2018). Its layers and a sigmoid turn the means of an image's channels
/// into a factor for each channel. The caller registers the layers.
struct ChannelGate {
  std::vector<std::shared_ptr<ConvLayer>> layers;
  bool is_hard = false;  ///< Whether the sigmoid is MobileNetV3's piecewise linear one.

  /// input * factors, and then the epilogue.
  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue = {}) const;

  /// `ConvLayer::chain` of at least two layers, with this gate before the last. On the CPU, inference through
  /// an inverted bottleneck then pools as the depthwise layer writes, and scales as the last layer reads.
  at::Tensor before_last_of(std::span<const std::shared_ptr<ConvLayer>> chain, const at::Tensor& input,
                            const at::Tensor& residual = {}) const;
};

}  // namespace dtengine
#pragma GCC visibility pop
