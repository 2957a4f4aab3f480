// activation(sum over branches of norm(conv(input)) + residual), or a chain of such layers, as one autograd
// node on the CPU. On a GPU, a single layer goes to gpu/layers.h.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <typeinfo>

#include "dtengine/layers/affine.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/layers/norm.h"

namespace dtengine::tuned {

/// A convolution, a batch norm, or one after the other.
struct Branch {
  const ConvShape* shape = nullptr;
  at::Tensor weight;
  at::Tensor bias;
  bool weight_is_temporary = false;
  const BatchNorm* norm = nullptr;
  /// If defined, `weight` is a constant that has these two 1x1 kernels' product added in, and they get the
  /// gradient. See low_rank.h.
  at::Tensor down;
  at::Tensor up;

  /// The weight is undefined if the convolution has an adapter that the tuned kernels cannot serve.
  static Branch of(const Conv* conv, const BatchNorm* norm);
};

/// Null unless it is a batch norm whose `forward` need not be called: no subclass, and with no watcher.
inline const BatchNorm* fusable(const Norm& norm) {
  const auto* batch_norm = typeid(norm) == typeid(BatchNorm) ? static_cast<const BatchNorm*>(&norm) : nullptr;
  return batch_norm != nullptr && !batch_norm->is_watched() ? batch_norm : nullptr;
}

struct Layer {
  std::span<const Branch> branches;  ///< Only the first may lack a convolution.
  Activation activation = Activation::kNone;
  std::string_view label;  ///< For profiles.
  /// What follows the activation. The kernels take it only after one branch, a ReLU and no residual.
  const LearnableAffine* affine = nullptr;
};

/// A ChannelGate before the last layer of a chain.
struct Gate {
  std::span<const Layer> layers;
  bool is_hard = false;
};

/// One layer after the other, of which the last adds the residual. If there are several, each is one
/// convolution, as it is with a `join`, which allows no residual. Nothing, if the tuned kernels are off or do
/// not apply. With a `gate`, they apply only if the layers before it are trained, or to inference through an
/// inverted bottleneck.
std::optional<at::Tensor> fused_layers(const at::Tensor& input, std::span<const Layer> layers,
                                       const at::Tensor& residual, const ChainJoin* join = nullptr,
                                       const Gate* gate = nullptr);

inline std::optional<at::Tensor> fused_layer(const at::Tensor& input, std::span<const Branch> branches,
                                             const Epilogue& epilogue) {
  return fused_layers(input, std::array{Layer{branches, epilogue.activation}}, epilogue.residual);
}

inline std::optional<at::Tensor> fused_layer(const at::Tensor& input, const Branch& branch,
                                             const Epilogue& epilogue) {
  return fused_layer(input, {&branch, 1}, epilogue);
}

}  // namespace dtengine::tuned
