// A chain's two directions. Each convolution reads the layer before it through a PixelSource, and hands its
// input's gradient to that layer's first pass while it is in cache.
#pragma once

#include <optional>
#include <vector>

#include "tuned/layer_plan.h"

namespace dtengine::tuned {

/// A ChainJoin without its tensors.
struct JoinPlan {
  size_t layer = 0;
  size_t maps = 0;
  std::vector<size_t> earlier_layers;
};

struct ChainPlan {
  std::vector<LayerPlan> layers;
  std::optional<JoinPlan> join;
  std::vector<LayerPlan> gate;  ///< Empty if there is none.
  bool has_hard_gate = false;
  bool residual_is_input = false;  ///< Its gradient is then the start of the input's.
};

struct ChainTensors {
  std::vector<at::Tensor> joined_maps;
  std::vector<LayerTensors> layers;
  std::vector<LayerTensors> gate;
  at::Tensor gate_factors;

  std::vector<at::Tensor> packed() const;
  static ChainTensors unpacked(const ChainPlan& plan, const std::vector<at::Tensor>& packed);
};

/// Gives the output, and adds the layers to `saved`, which must have the joined maps.
at::Tensor chain_forward(ChainPlan& plan, std::span<const Layer> layers, const at::Tensor& input,
                         const at::Tensor& residual, ChainTensors& saved, std::span<const Layer> gate = {});

/// The gradients of the input, the residual and the joined maps; then for each layer those of its branches,
/// in the order of BranchGradients, and of its affine; then the same for the gate's layers. With `owns_dy`,
/// it may overwrite `dy`.
std::vector<at::Tensor> chain_backward(const ChainPlan& plan, const ChainTensors& saved, const at::Tensor& dy,
                                       bool owns_dy);

}  // namespace dtengine::tuned
