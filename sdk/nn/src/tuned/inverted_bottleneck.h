// Inference through a depthwise layer, with the 1x1 layer before it and the gate and the layer after it.
#pragma once

#include "tuned/chain_plan.h"

namespace dtengine::tuned {

/// Whether a chain that trains nothing has fixed norms, and is a depthwise layer with at most a 1x1 layer
/// before it and one after it. A gate, which may be null, needs that last layer.
bool suits_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                               const at::Tensor& input);

/// The chain's output. `residual` is undefined unless the plan has one.
at::Tensor infer_inverted_bottleneck(const ChainPlan& plan, std::span<const Layer> layers, const Gate* gate,
                                     const at::Tensor& input, const at::Tensor& residual);

}  // namespace dtengine::tuned
