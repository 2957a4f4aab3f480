// Operations without parameters of their own. Each gives what ATen's does, with tuned kernels where they
// apply.
#pragma once

#include "dtengine/layers/conv.h"

namespace dtengine {

/// The largest value in each window of [N, C, H, W].
at::Tensor max_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding);

/// activation(input * weight' + bias), for an input [N, in] and a weight [out, in]. `bias` may be undefined.
at::Tensor fully_connected(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                           Activation activation = Activation::kNone);

}  // namespace dtengine
