// With n values in a channel, r = 1 / sqrt(variance + eps), and g the gradient before the activation:
//
//   dbias = sum(g)        dweight = r * sum(g * (x - mean))
//   dx = (g - sum(g) / n - (x - mean) * r^2 * sum(g * (x - mean)) / n) * weight * r
//
// With running statistics in place of the batch's own, the two terms over n fall away.
#include "layers/fused_batch_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include "layers/tensor_traits.h"
#include "layers/tuned_norm_passes.h"

namespace dtengine {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Statistics {
  at::Tensor mean;
  at::Tensor variance;
  double count = 0;  ///< Values in each channel; 0 for running statistics.
};

/// Also moves the norm's running statistics towards the result.
Statistics batch_statistics(const at::Tensor& x, const BatchNorm& norm) {
  const auto count = static_cast<double>(x.size(0) * x.size(2) * x.size(3));
  const at::Tensor means = tuned::sum_powers(x) / count;
  const at::Tensor mean = means[0];
  const at::Tensor variance = (means[1] - mean.square()).clamp_min(0);

  const double momentum = norm.settings().momentum;
  norm.running_mean.lerp_(mean.to(at::kFloat), momentum);
  norm.running_var.lerp_((variance * (count / (count - 1))).to(at::kFloat), momentum);
  return {.mean = mean.to(at::kFloat), .variance = variance.to(at::kFloat), .count = count};
}

struct FusedBatchNorm : torch::autograd::Function<FusedBatchNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                            const BatchNorm* norm, Activation activation) {
    const at::Tensor x = channels_last(input);
    const Statistics statistics =
        norm->is_training() ? batch_statistics(x, *norm)
                            : Statistics{.mean = norm->running_mean.clone(), .variance = norm->running_var};
    const at::Tensor r = (statistics.variance + norm->settings().eps).rsqrt();
    const Normalization function{
        .mean = statistics.mean, .scale = weight * r, .bias = bias, .activation = activation};
    at::Tensor y = tuned::normalize(function, x, channels_last(residual.value_or(at::Tensor())));

    const bool needs_output = residual && activation != Activation::kNone;
    context->save_for_backward({x, needs_output ? y : at::Tensor(), function.mean, function.scale, bias, r});
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->saved_data["count"] = statistics.count;
    context->saved_data["has_residual"] = residual.has_value();
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor& y = saved[1];
    const at::Tensor& r = saved[5];
    const Normalization function{
        .mean = saved[2],
        .scale = saved[3],
        .bias = saved[4],
        .activation = static_cast<Activation>(context->saved_data["activation"].toInt())};
    const at::Tensor dy = channels_last(output_gradients[0]);
    const auto [sums, g] = tuned::sum_gradients(function, x, dy, y);

    at::Tensor dx;
    if (context->needs_input_grad(0)) {
      const double count = context->saved_data["count"].toDouble();
      const at::Tensor offset_and_slope = count > 0 ? sums / count : at::zeros_like(sums);
      offset_and_slope[1].mul_(r.square());
      dx = tuned::input_gradient(function, x, dy, g, offset_and_slope);
    }
    at::Tensor dresidual;
    if (context->saved_data["has_residual"].toBool()) dresidual = g.defined() ? g : dy;
    return {dx, (sums[1] * r).to(at::kFloat), sums[0].to(at::kFloat), dresidual, {}, {}};
  }
};

}  // namespace

bool can_fuse_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue) {
  const at::Tensor& residual = epilogue.residual;
  return input.numel() > 0 && is_cpu_float(input) && is_cpu_float(norm.weight) &&
         (!residual.defined() || (is_cpu_float(residual) && residual.sizes() == input.sizes()));
}

at::Tensor fused_batch_norm(const at::Tensor& input, const BatchNorm& norm, const Epilogue& epilogue) {
  const auto residual = epilogue.residual.defined() ? std::optional(epilogue.residual) : std::nullopt;
  return FusedBatchNorm::apply(input, norm.weight, norm.bias, residual, &norm, epilogue.activation);
}

}  // namespace dtengine
