// With n values in a channel, r = 1 / sqrt(variance + eps), and g the gradient before the activation:
//
//   dbias = sum(g)        dweight = r * sum(g * (x - mean))
//   dx = (g - sum(g) / n - (x - mean) * r^2 * sum(g * (x - mean)) / n) * weight * r
//
// With running statistics in place of the batch's own, the two terms over n fall away. With statistics that
// are shared among ranks, n and the sums in dx span them all; dbias and dweight stay this rank's part.
#include "layers/fused_batch_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "dtengine/tuning.h"
#include "layers/norm_passes.h"
#include "layers/tensor_traits.h"

namespace dtengine {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// What the backward pass needs besides tensors.
struct Plan : torch::CustomClassHolder {
  bool is_tuned = false;
  bool has_residual = false;
  Activation activation = Activation::kNone;
  BatchNorm::SumOverRanks sum_over_ranks;

  const NormPasses& passes() const { return is_tuned ? kTunedPasses : kPortablePasses; }
  at::Tensor laid_out(const at::Tensor& tensor) const { return is_tuned ? channels_last(tensor) : tensor; }
};

struct Statistics {
  at::Tensor mean;
  at::Tensor variance;
  at::Tensor count;  ///< Undefined for running statistics. A tensor, so that a GPU need not wait for it.
};

/// Also moves the norm's running statistics towards the result.
Statistics batch_statistics(const at::Tensor& x, const BatchNorm& norm, const Plan& plan) {
  const at::Tensor powers = plan.passes().sum_powers(x);
  const at::Tensor sums =
      at::cat({powers, at::full({1, x.size(1)}, x.numel() / x.size(1), powers.options())});
  if (plan.sum_over_ranks) plan.sum_over_ranks(sums);
  const at::Tensor count = sums[2];
  const at::Tensor mean = sums[0] / count;
  const at::Tensor variance = ((sums[1] / count) - mean.square()).clamp_min(0);

  const at::ScalarType type = norm.running_mean.scalar_type();
  norm.running_mean.lerp_(mean.to(type), norm.settings().momentum);
  norm.running_var.lerp_((variance * count / (count - 1).clamp_min(1)).to(type), norm.settings().momentum);
  return {.mean = mean.to(type), .variance = variance.to(type), .count = count};
}

struct FusedBatchNorm : torch::autograd::Function<FusedBatchNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                            const BatchNorm* norm, const c10::intrusive_ptr<Plan>& plan) {
    const at::Tensor x = plan->laid_out(input);
    const Statistics statistics =
        norm->uses_batch_statistics()
            ? batch_statistics(x, *norm, *plan)
            : Statistics{.mean = norm->running_mean.clone(), .variance = norm->running_var};
    const at::Tensor r = (statistics.variance + norm->settings().eps).rsqrt();
    const Normalization function{
        .mean = statistics.mean, .scale = weight * r, .bias = bias, .activation = plan->activation};
    at::Tensor y = plan->passes().normalize(function, x, plan->laid_out(residual.value_or(at::Tensor())));

    const bool needs_output =
        plan->activation != Activation::kNone && (plan->has_residual || !plan->is_tuned);
    context->save_for_backward(
        {x, needs_output ? y : at::Tensor(), function.mean, function.scale, bias, r, statistics.count});
    context->saved_data["plan"] = at::IValue::make_capsule(plan);
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const auto plan = c10::static_intrusive_pointer_cast<Plan>(context->saved_data["plan"].toCapsule());
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor& y = saved[1];
    const Normalization function{
        .mean = saved[2], .scale = saved[3], .bias = saved[4], .activation = plan->activation};
    const at::Tensor& r = saved[5];
    const at::Tensor& count = saved[6];
    const at::Tensor dy = plan->laid_out(output_gradients[0]);
    const auto [sums, g] = plan->passes().sum_gradients(function, x, dy, y);

    at::Tensor dx;
    if (context->needs_input_grad(0)) {
      const at::Tensor offset_and_slope = count.defined() ? sums / count : at::zeros_like(sums);
      if (count.defined() && plan->sum_over_ranks) plan->sum_over_ranks(offset_and_slope);
      offset_and_slope[1].mul_(r.square());
      dx = plan->passes().input_gradient(function, x, dy, g, offset_and_slope);
    }
    at::Tensor dresidual;
    if (plan->has_residual) dresidual = g.defined() ? g : dy;
    return {dx, (sums[1] * r).to(r.scalar_type()), sums[0].to(r.scalar_type()), dresidual, {}, {}};
  }
};

}  // namespace

bool suits_tuned_passes(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue) {
  const at::Tensor& residual = epilogue.residual;
  return tuned_kernels_enabled() && input.numel() > 0 && is_cpu_float(input) && is_cpu_float(norm.weight) &&
         (!residual.defined() || (is_cpu_float(residual) && residual.sizes() == input.sizes()));
}

at::Tensor fused_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue) {
  const auto plan = c10::make_intrusive<Plan>();
  plan->is_tuned = suits_tuned_passes(input, norm, epilogue);
  plan->has_residual = epilogue.residual.defined();
  plan->activation = epilogue.activation;
  plan->sum_over_ranks = norm.sum_over_ranks();
  const auto residual = plan->has_residual ? std::optional(epilogue.residual) : std::nullopt;
  return FusedBatchNorm::apply(input, norm.weight, norm.bias, residual, &norm, plan);
}

}  // namespace dtengine
