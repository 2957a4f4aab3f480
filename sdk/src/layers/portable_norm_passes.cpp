#include <ATen/ATen.h>
#include <ATen/OpMathType.h>

#include "layers/norm_passes.h"

namespace dtengine {
namespace {
namespace portable {

/// To broadcast over [N, C, H, W]. Arithmetic with it is in float32 even if x has 16 bits.
at::Tensor by_channel(const at::Tensor& numbers, const at::Tensor& x) {
  return numbers.to(at::toOpMathType(x.scalar_type())).view({1, -1, 1, 1});
}

at::Tensor sum_powers(const at::Tensor& x) {
  const auto [variance, mean] =
      at::var_mean(x.to(at::toOpMathType(x.scalar_type())), {0, 2, 3}, /*unbiased=*/false);
  const at::Tensor wide_mean = mean.to(at::kDouble);
  return at::stack({wide_mean, variance + wide_mean.square()}) * (x.numel() / x.size(1));
}

at::Tensor normalize(const Normalization& function, const at::Tensor& x, const at::Tensor& residual) {
  at::Tensor y = x - by_channel(function.mean, x);
  y.mul_(by_channel(function.scale, x)).add_(by_channel(function.bias, x));
  return Epilogue{.residual = residual, .activation = function.activation}.apply(y).to(x.scalar_type());
}

GradientSums sum_gradients(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                           const at::Tensor& y) {
  const double highest = function.activation == Activation::kRelu6 ? 6 : INFINITY;
  const at::Tensor g = y.defined() ? at::hardtanh_backward(dy, y, 0, highest) : dy;
  const at::Tensor products = (x - by_channel(function.mean, x)).mul_(g);
  const at::Tensor sums =
      at::stack({g.sum({0, 2, 3}, /*keepdim=*/false, products.scalar_type()), products.sum({0, 2, 3})});
  return {.sums = sums.to(at::kDouble), .g = y.defined() ? g : at::Tensor()};
}

at::Tensor input_gradient(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                          const at::Tensor& g, const at::Tensor& offset_and_slope) {
  at::Tensor dx = by_channel(function.mean, x) - x;
  dx.mul_(by_channel(offset_and_slope[1], x))
      .sub_(by_channel(offset_and_slope[0], x))
      .add_(g.defined() ? g : dy);
  return dx.mul_(by_channel(function.scale, x)).to(x.scalar_type());
}

}  // namespace portable
}  // namespace

const NormPasses kPortablePasses = {portable::sum_powers, portable::normalize, portable::sum_gradients,
                                    portable::input_gradient};

}  // namespace dtengine
