// A fused layer's two directions, and what the first leaves for the second.
#pragma once

#include <memory>
#include <vector>

#include "tuned/channel_work.h"
#include "tuned/convolution.h"
#include "tuned/fused_layer.h"

namespace dtengine::tuned {

struct BranchPlan {
  const ConvAlgorithm* algorithm = nullptr;  ///< Null if the branch has no convolution.
  ConvShape shape;
  std::shared_ptr<const ChannelFunction> function;  ///< The norm, or the convolution's bias.
  at::Tensor prepared;                              ///< Until it is saved in place of the weight.
  bool trains_weight = false;
  bool trains_function = false;
};

struct LayerPlan {
  std::vector<BranchPlan> branches;
  Activation activation = Activation::kNone;
  bool is_trained = false;  ///< If so, an activation that is no clamp needs one branch and no residual.
  bool has_residual = false;
  bool needs_input_gradient = false;
};

/// All channels-last but the weights.
struct LayerTensors {
  at::Tensor input;
  at::Tensor output;  ///< Only if there is an activation whose gradient cannot be told from `convolved`.
  std::vector<at::Tensor> weights;
  /// What each branch's function was given. Undefined where no gradient depends on it.
  std::vector<at::Tensor> convolved;
};

struct BranchGradients {
  at::Tensor weight;
  at::Tensor scale;
  at::Tensor bias;
};

struct LayerGradients {
  at::Tensor input;
  at::Tensor residual;
  std::vector<BranchGradients> branches;
};

/// Fills `output` and the plan's functions.
LayerTensors layer_forward(LayerPlan& plan, std::span<const Branch> branches, const at::Tensor& input,
                           const at::Tensor& residual, const at::Tensor& output);

/// With `is_last_use`, it may overwrite the convolutions' outputs.
LayerGradients layer_backward(const LayerPlan& plan, const LayerTensors& saved,
                              const at::Tensor& output_gradient, bool is_last_use);

}  // namespace dtengine::tuned
