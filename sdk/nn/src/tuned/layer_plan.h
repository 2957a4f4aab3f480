// A fused layer's two directions, and what the first leaves for the second.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tuned/channel_work.h"
#include "tuned/convolution.h"
#include "tuned/fixed_weights.h"
#include "tuned/fused_layer.h"
#include "tuned/low_rank.h"

namespace dtengine::tuned {

struct BranchPlan {
  const ConvAlgorithm* algorithm = nullptr;  ///< Null if the branch has no convolution.
  ConvShape shape;
  std::shared_ptr<const ChannelFunction> function;  ///< The norm, or the convolution's bias.
  at::Tensor prepared;                              ///< Until it is saved in place of the weight.
  bool trains_weight = false;
  bool trains_function = false;
  std::optional<LowRankFactors> factors;  ///< If these are trained in place of the weight.
};

struct AffinePlan {
  float scale = 1;
  float bias = 0;
};

struct LayerPlan {
  std::vector<BranchPlan> branches;
  Activation activation = Activation::kNone;
  std::vector<int64_t> output_sizes;
  std::string label;
  bool is_trained = false;  ///< If so, an activation that is no clamp needs one branch and no residual.
  bool has_residual = false;
  bool needs_input_gradient = false;
  bool may_defer_output = false;  ///< The next layer can normalise it as it reads.
  std::optional<AffinePlan> affine;

  /// The activation, with the affine after it.
  kernels::Nonlinearity ending() const;
};

/// All channels-last but the weights.
struct LayerTensors {
  at::Tensor input;   ///< Undefined if the layer before has deferred it.
  at::Tensor output;  ///< Only if there is an activation whose gradient cannot be told from `convolved`.
  std::vector<at::Tensor> weights;
  /// What each branch's function was given. Undefined where no gradient depends on it.
  std::vector<at::Tensor> convolved;
};

inline bool uses_batch(const Branch& branch) {
  return branch.norm != nullptr && branch.norm->uses_batch_statistics();
}

/// What derive() gives, or gave for the same weight and purpose while the weights are fixed.
template <class T, class Derive>
std::shared_ptr<const T> derived_from_weight(const Branch& branch, const void* purpose,
                                             const Derive& derive) {
  return branch.weight_is_temporary ? std::make_shared<const T>(derive())
                                    : derived_from<T>(branch.weight, purpose, derive);
}

/// The branch's norm with its running statistics, or its bias.
std::shared_ptr<const ChannelFunction> fixed_function(const Branch& branch, int64_t channels);

/// Gives the output, unless it defers that. It fills in the plan's functions, and all of `saved` but the
/// input.
at::Tensor layer_forward(LayerPlan& plan, std::span<const Branch> branches, const PixelSource& input,
                         const at::Tensor& residual, LayerTensors& saved);

/// The output, if `layer_forward` deferred it.
PixelSource deferred_output(const LayerPlan& plan, const LayerTensors& saved);

/// The first backward pass: it takes the output's gradient through the activation, and sums it for each norm.
class ActivationGradient {
 public:
  ActivationGradient(const LayerPlan& plan, const LayerTensors& saved, at::Tensor dy, bool may_overwrite_dy);

  /// To be given each pixel of `dy` once it is complete. Null if there is nothing to do.
  Finish pass();

  /// The gradient before the activation, unless that is `pending`.
  const at::Tensor& g() const { return g_; }
  bool is_pending() const { return !stores_ && plan_.activation != Activation::kNone; }
  kernels::Nonlinearity pending() const {
    return stores_ ? nonlinearity_of(Activation::kNone) : plan_.ending();
  }
  const ChannelSums& sums(size_t branch) const { return sums_[branch]; }
  /// Those of the affine's scale and bias, or undefined if the layer has none.
  std::array<at::Tensor, 2> affine_gradients() const;

 private:
  const LayerPlan& plan_;
  const LayerTensors& saved_;
  at::Tensor dy_;
  bool stores_;
  at::Tensor g_;
  std::vector<ChannelSums> sums_;
  std::array<kernels::ScalingGradients, Partition::kMaxParts> of_affine_{};
};

struct BranchGradients {
  at::Tensor weight;
  LowRankFactors factors;
  at::Tensor scale;
  at::Tensor bias;
};

/// The second pass. With `is_last_use`, it may overwrite the convolutions' outputs.
std::vector<BranchGradients> layer_backward(const LayerPlan& plan, const LayerTensors& saved,
                                            const PixelSource& input, const ActivationGradient& first_pass,
                                            const Destination& input_gradient, bool is_last_use);

}  // namespace dtengine::tuned
