// ATen's own primitives for this exist only on CUDA, so it is made of elementary operations.
#include "layers/shared_batch_norm.h"

#include <ATen/OpMathType.h>
#include <torch/csrc/autograd/custom_function.h>

#include "layers/norm_arithmetic.h"

namespace dtengine {
namespace {

struct SavedNormStep : torch::CustomClassHolder, NormStep {
  explicit SavedNormStep(NormStep step) : NormStep(std::move(step)) {}
};

/// To broadcast over [N, C, H, W]. Arithmetic with it is in float32 even if x has 16 bits.
at::Tensor by_channel(const at::Tensor& numbers, const at::Tensor& x) {
  return numbers.to(at::toOpMathType(x.scalar_type())).view({1, -1, 1, 1});
}

struct SharedBatchNorm : torch::autograd::Function<SharedBatchNorm> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& x,
                            const at::Tensor& /*weight*/, const at::Tensor& /*bias*/, const BatchNorm* norm) {
    const int64_t values = x.numel() / x.size(1);
    const auto [variance, mean] =
        at::var_mean(x.to(at::toOpMathType(x.scalar_type())), {0, 2, 3}, /*unbiased=*/false);
    const at::Tensor wide_mean = mean.to(at::kDouble);
    const NormStep step =
        step_from_batch(*norm, at::stack({wide_mean, variance + wide_mean.square()}) * values, values);
    context->save_for_backward({x});
    context->saved_data["step"] = at::IValue::make_capsule(c10::make_intrusive<SavedNormStep>(step));
    const at::Tensor centred = x - by_channel(step.mean, x);
    return centred.mul_(by_channel(step.scale, x)).add_(by_channel(step.bias, x)).to(x.scalar_type());
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& output_gradients) {
    const auto step =
        c10::static_intrusive_pointer_cast<SavedNormStep>(context->saved_data["step"].toCapsule());
    const at::Tensor x = context->get_saved_variables()[0];
    const at::Tensor& g = output_gradients[0];
    const at::Tensor centred = x - by_channel(step->mean, x);
    const at::Tensor sums =
        at::stack({g.sum({0, 2, 3}, /*keepdim=*/false, centred.scalar_type()), (centred * g).sum({0, 2, 3})});
    const NormGradients gradients = norm_gradients(*step, sums.to(at::kDouble), context->needs_input_grad(0));
    at::Tensor dx;
    if (context->needs_input_grad(0)) {
      centred.mul_(by_channel(-gradients.slope, x)).sub_(by_channel(gradients.offset, x)).add_(g);
      dx = centred.mul_(by_channel(step->scale, x)).to(x.scalar_type());
    }
    return {dx, gradients.weight, gradients.bias, {}};
  }
};

}  // namespace

at::Tensor shared_batch_norm(const at::Tensor& input, const BatchNorm& norm) {
  return SharedBatchNorm::apply(input, norm.weight, norm.bias, &norm);
}

}  // namespace dtengine
