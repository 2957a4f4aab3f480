// What the functions and the modules of linear layers and attention share.
#pragma once

#include <span>
#include <vector>

#include "dtengine/layers/activation.h"
#include "dtengine/layers/adapter.h"

namespace dtengine {

struct LinearStep {
  LayerWeights weights;
  Activation activation = Activation::kNone;
  bool has_own_weights = false;  ///< They are a layer's parameters, and not computed for this call.

  static LinearStep of(const AdaptableLayer& layer, Activation activation = Activation::kNone) {
    return {.weights = layer.weights(), .activation = activation, .has_own_weights = !layer.adapter()};
  }
};

/// The input of a low-rank update, after its dropout.
at::Tensor kept_inputs(const at::Tensor& input, const LowRankUpdate& update);

/// Applies the linear layers in order.
at::Tensor apply_linear_steps(const at::Tensor& input, std::span<const LinearStep> steps);

/// `inputs` are queries, keys and values, or one tensor that has them side by side.
at::Tensor attend(const std::vector<at::Tensor>& inputs, int64_t heads, const at::Tensor& mask = {});

}  // namespace dtengine
