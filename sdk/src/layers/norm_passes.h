// The passes over activations that make up batch norm + residual + activation, in two implementations.
//
// Sums are float64, one for each channel.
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

struct GradientSums {
  at::Tensor sums;  ///< [2, C]: of g and of g * (x - mean), where g is the gradient before the activation.
  at::Tensor g;     ///< Only if `y` was given.
};

struct NormPasses {
  /// [2, C]: the sums of x and of its square.
  at::Tensor (*sum_powers)(const at::Tensor& x);
  at::Tensor (*normalize)(const Normalization& function, const at::Tensor& x, const at::Tensor& residual);
  /// `y` must be given if there was an activation, unless it can be worked out again.
  GradientSums (*sum_gradients)(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                                const at::Tensor& y);
  /// (g - offset - (x - mean) * slope) * scale, with `offset_and_slope` [2, C]. Uses `dy` if `g` is
  /// undefined.
  at::Tensor (*input_gradient)(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                               const at::Tensor& g, const at::Tensor& offset_and_slope);
};

/// kernels/channel_passes.h on LibTorch's threads, for channels-last float32 on the CPU. Results do not
/// depend on the number of threads. Without a residual, it works y out again.
extern const NormPasses kTunedPasses;

/// ATen's elementary operations, for any device, type and layout.
extern const NormPasses kPortablePasses;

}  // namespace dtengine
