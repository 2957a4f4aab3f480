#include "tuned/batch_statistics.h"

#include <ATen/ATen.h>

#include <cmath>

#include "layers/tensor_traits.h"

namespace dtengine::tuned {
namespace {

/// A float32 tensor of of_channel(c) for each channel.
template <class OfChannel>
at::Tensor for_channels(int64_t channels, const OfChannel& of_channel) {
  at::Tensor result = at::empty({channels}, at::kFloat);
  auto* const values = result.data_ptr<float>();
  for (int64_t c = 0; c < channels; ++c) values[c] = static_cast<float>(of_channel(c));
  return result;
}

template <class OfChannel>
void move_toward(const at::Tensor& running, double momentum, const OfChannel& of_channel) {
  auto* const values = running.data_ptr<float>();
  for (int64_t c = 0, channels = running.numel(); c < channels; ++c)
    values[c] = static_cast<float>(((1 - momentum) * values[c]) + (momentum * of_channel(c)));
}

bool is_plain_vector(const at::Tensor& tensor) {
  return is_cpu_float(tensor) && tensor.is_contiguous();
}

}  // namespace

NormStep step_from_powers(const BatchNorm& norm, const at::Tensor& powers, int64_t values) {
  if (norm.sum_over_ranks() ||
      !std::ranges::all_of(std::array{norm.weight, norm.running_mean, norm.running_var}, is_plain_vector))
    return step_from_batch(norm, powers, values);
  count_batch(norm, values);
  const int64_t channels = powers.size(1);
  const auto count = static_cast<double>(values);
  const auto* const sums = powers.const_data_ptr<double>();
  const auto mean = [=](int64_t c) { return sums[c] / count; };
  const auto variance = [=](int64_t c) {
    return std::max((sums[channels + c] / count) - (mean(c) * mean(c)), 0.0);
  };
  move_toward(norm.running_mean, norm.settings().momentum, mean);
  move_toward(norm.running_var, norm.settings().momentum,
              [&](int64_t c) { return variance(c) * count / (count - 1); });

  const at::Tensor r = for_channels(
      channels, [&, eps = norm.settings().eps](int64_t c) { return 1 / std::sqrt(variance(c) + eps); });
  const auto* const rs = r.const_data_ptr<float>();
  const auto* const weights = norm.weight.const_data_ptr<float>();
  return {.mean = for_channels(channels, mean),
          .scale = for_channels(channels, [=](int64_t c) { return weights[c] * rs[c]; }),
          .bias = norm.bias.detach(),
          .r = r,
          .count = at::scalar_tensor(count, at::kDouble)};
}

NormGradients gradients_from_sums(const NormStep& step, const at::Tensor& sums, bool needs_dx) {
  if (step.sum_over_ranks || !is_plain_vector(step.r)) return norm_gradients(step, sums, needs_dx);
  const int64_t channels = sums.size(1);
  const auto* const of_g = sums.const_data_ptr<double>();
  const double* const of_products = of_g + channels;
  const auto* const r = step.r.const_data_ptr<float>();
  NormGradients gradients{.weight = for_channels(channels, [=](int64_t c) { return of_products[c] * r[c]; }),
                          .bias = for_channels(channels, [=](int64_t c) { return of_g[c]; })};
  if (!needs_dx || !step.count.defined()) return gradients;
  const double share = 1 / *step.count.const_data_ptr<double>();
  gradients.offset = for_channels(channels, [=](int64_t c) { return of_g[c] * share; });
  gradients.slope = for_channels(channels, [=](int64_t c) { return of_products[c] * share * r[c] * r[c]; });
  return gradients;
}

}  // namespace dtengine::tuned
