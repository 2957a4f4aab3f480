// The passes of kernels/channel_passes.h over whole tensors, on LibTorch's threads.
//
// Activations are float32 and channels-last. Sums over them are float64, one for each channel, and do not
// depend on the number of threads.
#pragma once

#include "dtengine/layers/activation.h"

namespace dtengine {

/// y = activation((x - mean) * scale + bias + residual), with one mean, scale and bias for each channel.
struct Normalization {
  at::Tensor mean;
  at::Tensor scale;
  at::Tensor bias;
  Activation activation = Activation::kNone;
};

namespace tuned {

/// [2, C]: the sums of x and of its square.
at::Tensor sum_powers(const at::Tensor& x);

at::Tensor normalize(const Normalization& function, const at::Tensor& x, const at::Tensor& residual);

struct GradientSums {
  at::Tensor sums;  ///< [2, C]: of g and of g * (x - mean), where g is the gradient before the activation.
  at::Tensor g;     ///< Only if `y` was given.
};

/// `y` must be given if there was a residual and an activation.
GradientSums sum_gradients(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                           const at::Tensor& y);

/// (g - offset - (x - mean) * slope) * scale, with `offset_and_slope` [2, C]. Uses `dy` if `g` is undefined.
at::Tensor input_gradient(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                          const at::Tensor& g, const at::Tensor& offset_and_slope);

}  // namespace tuned
}  // namespace dtengine
