// 3x3 convolution by Winograd's method, forward and backward. kernels/winograd_transforms.h has the
// arithmetic.
#pragma once

#include "dtengine/layers/conv.h"

namespace dtengine {

/// Whether the method applies and pays. It depends on shapes and types alone, never on a timing, so that a
/// resumed run makes the same choice.
bool suits_winograd(const at::Tensor& input, const Conv& conv);

/// Stride 1, padding 1, no bias. The result is channels-last, and does not depend on the number of threads.
at::Tensor winograd_conv(const at::Tensor& input, const at::Tensor& weight);

}  // namespace dtengine
