// A norm that needs the batch's statistics takes them from each run of the convolution's output while that is
// in cache, and one more pass normalises and adds all branches, unless the next layer does it as it reads.
// Any other norm, and a bias, is applied to each run there and then, with the residual and the activation.
#include "tuned/batch_statistics.h"
#include "tuned/layer_plan.h"
#include "tuned/pointwise_inference.h"
#include "tuned/wide_groups.h"

namespace dtengine::tuned {
namespace {

void convolve(const Branch& branch, BranchPlan& plan, const PixelSource& input, const at::Tensor& output,
              const Finish& finish) {
  const auto prepared = derived_from_weight<PreparedWeights>(
      branch, plan.algorithm, [&] { return prepare_groups(*plan.algorithm, plan.shape, branch.weight); });
  convolve_groups(*plan.algorithm, plan.shape, input, *prepared, output, finish);
  if (plan.algorithm->is_external) plan.prepared = prepared->front();
}

void convolve_and_finish(const Branch& branch, LayerPlan& layer, const PixelSource& input,
                         const at::Tensor& residual, const at::Tensor& output) {
  const Values pixels = values_of(input.images);
  if (!layer.is_trained && input.is_stored() && FixedPointwise::suits({&branch, 1}, pixels.element)) {
    return infer_pointwise(std::array{FixedPointwise(branch, layer, pixels.element)},
                           {.stored = pixels, .pixels = pixels_of(output)}, values_of(residual),
                           values_of(output));
  }
  BranchPlan& plan = layer.branches.front();
  const int64_t channels = output.size(1);
  plan.function = fixed_function(branch, channels);
  const kernels::ChannelAffine affine = plan.function->with(layer.ending());
  const Finish finish = [&](int64_t /*part*/, int64_t first, int64_t count) {
    const Values values = from_pixel(output, first);
    kernels::normalize(affine, values, from_pixel(residual, first), count * channels, values);
  };
  const bool does_nothing =
      !plan.function->step().bias.defined() && !residual.defined() && layer.activation == Activation::kNone;
  convolve(branch, plan, input, output, does_nothing ? nullptr : finish);
}

/// Gives what the branch's function applies to, and sets that function.
at::Tensor convolve_and_measure(const Branch& branch, BranchPlan& plan, const PixelSource& input,
                                at::IntArrayRef output_sizes) {
  const int64_t channels = output_sizes[1];
  at::Tensor convolved = plan.algorithm != nullptr ? new_images(output_sizes, input.images) : input.images;
  ChannelSums sums(channels);
  const Finish measure = [&](int64_t part, int64_t first, int64_t count) {
    sums.add_powers(part, from_pixel(convolved, first), count);
  };
  if (plan.algorithm != nullptr) {
    convolve(branch, plan, input, convolved, uses_batch(branch) ? measure : nullptr);
  } else if (uses_batch(branch)) {
    pixel_blocks(convolved).for_each_block(measure);
  }
  plan.function = uses_batch(branch)
                      ? std::make_shared<ChannelFunction>(
                            step_from_powers(*branch.norm, sums.totals(), pixels_of(convolved)), channels)
                      : fixed_function(branch, channels);
  return convolved;
}

void add_branches(const LayerPlan& plan, std::span<const at::Tensor> convolved, const at::Tensor& residual,
                  const at::Tensor& output) {
  pixel_blocks(output).for_each_block([&](int64_t /*part*/, int64_t first, int64_t count) {
    for (size_t i = 0; i < convolved.size(); ++i) {
      const kernels::Nonlinearity activation =
          i + 1 == convolved.size() ? plan.ending() : nonlinearity_of(Activation::kNone);
      kernels::normalize(plan.branches[i].function->with(activation), from_pixel(convolved[i], first),
                         from_pixel(i == 0 ? residual : output, first), count * output.size(1),
                         from_pixel(output, first));
    }
  });
}

}  // namespace

std::shared_ptr<const ChannelFunction> fixed_function(const Branch& branch, int64_t channels) {
  if (branch.norm != nullptr) {
    return derived_from<ChannelFunction>(branch.norm->running_mean, branch.norm, [&] {
      return ChannelFunction(step_from_running_statistics(*branch.norm), channels);
    });
  }
  if (!branch.bias.defined()) return std::make_shared<ChannelFunction>(NormStep(), channels);
  static constexpr char kAsBias = 0;
  const auto derive = [&] { return ChannelFunction({.bias = branch.bias.detach()}, channels); };
  return branch.weight_is_temporary ? std::make_shared<ChannelFunction>(derive())
                                    : derived_from<ChannelFunction>(branch.bias, &kAsBias, derive);
}

kernels::Nonlinearity LayerPlan::ending() const {
  const kernels::Nonlinearity plain = nonlinearity_of(activation);
  if (!affine) return plain;
  return {.curve = kernels::Nonlinearity::Curve::kScaledClamp,
          .lowest = plain.lowest,
          .highest = plain.highest,
          .gain = affine->scale,
          .shift = affine->bias};
}

PixelSource deferred_output(const LayerPlan& plan, const LayerTensors& saved) {
  const at::Tensor& convolved = saved.convolved.front();
  return {.images = convolved,
          .compute = [affine = plan.branches.front().function->with(plan.ending()), x = images_of(convolved)](
                         int64_t first, int64_t pixels, Values to) {
            kernels::normalize(affine, x.pixel(first), {}, pixels * x.channels, to);
          }};
}

at::Tensor layer_forward(LayerPlan& plan, std::span<const Branch> branches, const PixelSource& input,
                         const at::Tensor& residual, LayerTensors& saved) {
  const Branch& first = branches.front();
  const bool is_one_pass = branches.size() == 1 && first.shape != nullptr && !uses_batch(first) &&
                           !(first.norm != nullptr && plan.branches.front().trains_function) &&
                           ((is_clamp(plan.activation) && !plan.affine) || !plan.is_trained);
  const bool defers = plan.may_defer_output && !is_one_pass;
  at::Tensor output = defers ? at::Tensor() : new_images(plan.output_sizes, input.images);
  if (is_one_pass) {
    convolve_and_finish(first, plan, input, residual, output);
    saved.convolved.emplace_back();
  } else {
    for (size_t i = 0; i < branches.size(); ++i)
      saved.convolved.push_back(
          convolve_and_measure(branches[i], plan.branches[i], input, plan.output_sizes));
    if (!defers) add_branches(plan, saved.convolved, residual, output);
  }
  for (size_t i = 0; i < branches.size(); ++i) {
    at::Tensor& prepared = plan.branches[i].prepared;
    saved.weights.push_back(prepared.defined() ? std::exchange(prepared, {}) : branches[i].weight);
  }
  if (plan.activation != Activation::kNone && (is_one_pass || plan.has_residual || branches.size() > 1))
    saved.output = output;
  return output;
}

}  // namespace dtengine::tuned
