// Two passes. The first takes the gradient through the activation and sums it for every branch's norm. The
// second, for each branch, takes it through the norm and straight on into the convolution.
#include "tuned/batch_statistics.h"
#include "tuned/layer_plan.h"
#include "tuned/wide_groups.h"

namespace dtengine::tuned {
namespace {

PixelSource gradient_before_norm(const ChannelFunction& function, const NormGradients& gradients,
                                 const at::Tensor& x, const ActivationGradient& first_pass,
                                 bool may_overwrite_x) {
  const at::Tensor& g = first_pass.g();
  const bool is_before_clamp = !first_pass.is_pending();
  if (is_before_clamp && !function.step().scale.defined()) return {.images = g};
  const int64_t channels = g.size(1);
  return {.images = g,
          .compute =
              [=, affine = function.with(first_pass.pending()),
               offset = repeat_channels(gradients.offset, channels, 0),
               slope = repeat_channels(gradients.slope, channels, 0), xs = values_of(x),
               gs = values_of(g)](int64_t first, int64_t pixels, Values to) {
                kernels::input_gradient(affine, xs + (first * channels), gs + (first * channels),
                                        is_before_clamp, offset.data(), slope.data(), pixels * channels, to);
              },
          .also_read = x,
          .may_overwrite_also_read = may_overwrite_x && x.defined()};
}

}  // namespace

ActivationGradient::ActivationGradient(const LayerPlan& plan, const LayerTensors& saved, at::Tensor dy,
                                       bool may_overwrite_dy)
    : plan_(plan),
      saved_(saved),
      dy_(std::move(dy)),
      stores_(saved.output.defined() ||
              !is_clamp(plan.activation)),  // A clamp is cheap enough to go through again.
      g_(stores_ && !may_overwrite_dy ? new_images(dy_.sizes(), dy_) : dy_),
      sums_(plan.branches.size(), ChannelSums(dy_.size(1))) {}

Finish ActivationGradient::pass() {
  const auto needs_sums = [](const BranchPlan& branch) {
    return branch.trains_function || branch.function->step().count.defined();
  };
  if (!stores_ && !plan_.affine && std::ranges::none_of(plan_.branches, needs_sums)) return nullptr;
  return [this](int64_t part, int64_t start, int64_t pixels) {
    for (size_t i = 0; i < sums_.size(); ++i) {
      const bool stores = i == 0 && stores_;
      const at::Tensor& from = i == 0 ? dy_ : g_;
      // Without x, the second sum is not used.
      const at::Tensor& x = saved_.convolved[i].defined() ? saved_.convolved[i] : from;
      const kernels::ChannelAffine affine =
          plan_.branches[i].function->with(i == 0 ? plan_.ending() : nonlinearity_of(Activation::kNone));
      sums_[i].add(part, {start, start + pixels},
                   [&](int64_t first, int64_t count, kernels::ChannelTotals totals) {
                     const auto [gain, shift] = kernels::sum_gradients(
                         affine, from_pixel(x, first), from_pixel(from, first),
                         stores ? from_pixel(saved_.output, first) : Values(), count * dy_.size(1),
                         stores ? from_pixel(g_, first) : Values(), totals);
                     of_affine_[part].gain += gain;
                     of_affine_[part].shift += shift;
                   });
    }
  };
}

std::array<at::Tensor, 2> ActivationGradient::affine_gradients() const {
  if (!plan_.affine) return {};
  kernels::ScalingGradients total;
  for (const auto& [gain, shift] : of_affine_) {
    total.gain += gain;
    total.shift += shift;
  }
  return {at::full({1}, total.gain, at::kFloat), at::full({1}, total.shift, at::kFloat)};
}

std::vector<BranchGradients> layer_backward(const LayerPlan& plan, const LayerTensors& saved,
                                            const PixelSource& input, const ActivationGradient& first_pass,
                                            const Destination& input_gradient, bool is_last_use) {
  std::vector<BranchGradients> gradients;
  for (size_t i = 0; i < plan.branches.size(); ++i) {
    const BranchPlan& branch = plan.branches[i];
    const NormStep& step = branch.function->step();
    const bool convolves = plan.needs_input_gradient || branch.trains_weight;
    NormGradients of_norm;
    if (step.count.defined() || (step.r.defined() && branch.trains_function)) {
      of_norm = gradients_from_sums(step, first_pass.sums(i).totals(), convolves || branch.factors);
    } else if (branch.trains_function) {
      of_norm.bias = first_pass.sums(i).totals()[0].to(at::kFloat);
    }
    BranchGradients& own =
        gradients.emplace_back(BranchGradients{.scale = of_norm.weight, .bias = of_norm.bias});
    if (branch.factors) {
      own.factors = low_rank_gradients(*branch.algorithm, *branch.factors, input,
                                       gradient_before_norm(*branch.function, of_norm, saved.convolved[i],
                                                            first_pass, /*may_overwrite_x=*/false));
    }
    if (!convolves) continue;

    const PixelSource before_norm =
        gradient_before_norm(*branch.function, of_norm, saved.convolved[i], first_pass, is_last_use);
    if (branch.algorithm == nullptr) {
      before_norm.write_to(input_gradient.tensor);
      continue;
    }
    own.weight = convolve_groups_backward(
        *branch.algorithm,
        {.shape = branch.shape,
         .input = input,
         .weight = saved.weights[i],
         .output_gradient = before_norm,
         .input_gradient = i == 0 ? input_gradient : Destination{input_gradient.tensor, /*adds=*/true},
         .needs_weight_gradient = branch.trains_weight});
  }
  return gradients;
}

}  // namespace dtengine::tuned
