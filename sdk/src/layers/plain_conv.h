#pragma once

#include "dtengine/layers/conv.h"

namespace dtengine {

/// With ATen. The shape's padding may be negative, and `bias` undefined.
at::Tensor plain_conv(const at::Tensor& input, const ConvShape& shape, const at::Tensor& weight,
                      const at::Tensor& bias);

}  // namespace dtengine
