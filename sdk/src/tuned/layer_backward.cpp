// Two passes. The first takes the gradient through the activation and sums it for every branch's norm. The
// second, for each branch, takes it through the norm and straight on into the convolution.
#include "kernels/im2col.h"
#include "tuned/layer_plan.h"

namespace dtengine::tuned {
namespace {

/// The gradient before a branch's norm.
class GradientBeforeNorm final : public OutputGradient {
 public:
  /// `pending` is the activation that `g` has not yet been taken through.
  GradientBeforeNorm(const ChannelFunction& function, const NormGradients& gradients, const at::Tensor& x,
                     at::Tensor g, Activation pending, bool may_overwrite_x)
      : affine_(function.with(pending)),
        offset_(repeat_channels(gradients.offset, g.size(1), 0)),
        slope_(repeat_channels(gradients.slope, g.size(1), 0)),
        x_(x),
        g_(std::move(g)),
        is_before_clamp_(pending == Activation::kNone),
        is_g_(is_before_clamp_ && !function.step().scale.defined()),
        may_overwrite_x_(may_overwrite_x && x.defined()) {}

  void copy(int64_t first_pixel, int64_t pixels, Values rows, int64_t row_stride) const override {
    const int64_t channels = g_.size(1);
    const int64_t run = row_stride == channels ? pixels : 1;
    const Values x = from_pixel(x_, first_pixel);
    const Values g = from_pixel(g_, first_pixel);
    for (int64_t i = 0; i < pixels; i += run) {
      if (is_g_) {
        kernels::copy_values(g + (i * channels), run * channels, rows + (i * row_stride));
        continue;
      }
      kernels::input_gradient(affine_, x + (i * channels), g + (i * channels), is_before_clamp_,
                              offset_.data(), slope_.data(), run * channels, rows + (i * row_stride));
    }
  }

  kernels::UpcomingPair sources(int64_t first_pixel, int64_t pixels) const override {
    const auto of = [&](const at::Tensor& images) {
      return images.defined()
                 ? kernels::Upcoming::of(values_of(images), first_pixel * g_.size(1), pixels * g_.size(1))
                 : kernels::Upcoming();
    };
    return {of(g_), of(x_)};
  }

  const at::Tensor& whole() override {
    if (is_g_) return g_;
    // Memory that has just been read is the cheapest to write.
    at::Tensor result = may_overwrite_x_ ? x_ : new_images(g_.sizes(), g_);
    write_to(result);
    g_ = std::move(result);
    x_.reset();
    is_g_ = true;
    return g_;
  }

  void write_to(const at::Tensor& whole) const {
    channel_blocks(g_).for_each_block([&](int64_t /*part*/, int64_t first, int64_t count) {
      copy(first, count, from_pixel(whole, first), g_.size(1));
    });
  }

 private:
  kernels::ChannelAffine affine_;
  std::vector<float> offset_;
  std::vector<float> slope_;
  at::Tensor x_;
  at::Tensor g_;
  bool is_before_clamp_;
  bool is_g_;
  bool may_overwrite_x_;
};

/// Fills `g`, unless it is `dy`, and gives each branch's sums.
std::vector<ChannelSums> sum_gradients(const LayerPlan& plan, const LayerTensors& saved, const at::Tensor& dy,
                                       const at::Tensor& g) {
  std::vector<ChannelSums> sums(plan.branches.size(), ChannelSums(dy.size(1)));
  const bool is_needed = !g.is_same(dy) || std::ranges::any_of(plan.branches, [](const BranchPlan& branch) {
    return branch.trains_function || branch.function->step().count.defined();
  });
  if (!is_needed) return sums;
  channel_blocks(dy).for_each_block([&](int64_t part, int64_t first, int64_t count) {
    for (size_t i = 0; i < sums.size(); ++i) {
      const bool stores = i == 0 && !g.is_same(dy);
      const at::Tensor& from = i == 0 ? dy : g;
      // Without x, the second sum is not used.
      const at::Tensor& x = saved.convolved[i].defined() ? saved.convolved[i] : from;
      sums[i].add(part, [&](kernels::ChannelTotals totals) {
        kernels::sum_gradients(plan.branches[i].function->with(i == 0 ? plan.activation : Activation::kNone),
                               from_pixel(x, first), from_pixel(from, first),
                               stores ? from_pixel(saved.output, first) : Values(), count * dy.size(1),
                               stores ? from_pixel(g, first) : Values(), totals);
      });
    }
  });
  return sums;
}

}  // namespace

LayerGradients layer_backward(const LayerPlan& plan, const LayerTensors& saved,
                              const at::Tensor& output_gradient, bool is_last_use) {
  // A clamp is cheap enough to go through again.
  const bool stores_g = saved.output.defined() || !is_clamp(plan.activation);
  const at::Tensor g = stores_g ? new_images(output_gradient.sizes(), output_gradient) : output_gradient;
  const Activation pending = stores_g ? Activation::kNone : plan.activation;
  const std::vector<ChannelSums> sums = sum_gradients(plan, saved, output_gradient, g);

  LayerGradients gradients{
      .input = plan.needs_input_gradient ? new_images(saved.input.sizes(), g) : at::Tensor(),
      .residual = plan.has_residual ? g : at::Tensor()};
  for (size_t i = 0; i < plan.branches.size(); ++i) {
    const BranchPlan& branch = plan.branches[i];
    const NormStep& step = branch.function->step();
    const bool goes_on = plan.needs_input_gradient || branch.trains_weight;
    NormGradients of_norm;
    if (step.count.defined() || (step.r.defined() && branch.trains_function)) {
      of_norm = norm_gradients(step, sums[i].totals(), goes_on);
    } else if (branch.trains_function) {
      of_norm.bias = sums[i].totals()[0].to(at::kFloat);
    }
    BranchGradients& own =
        gradients.branches.emplace_back(BranchGradients{.scale = of_norm.weight, .bias = of_norm.bias});
    if (!goes_on) continue;

    GradientBeforeNorm before_norm(*branch.function, of_norm, saved.convolved[i], g, pending, is_last_use);
    if (branch.algorithm == nullptr) {
      before_norm.write_to(gradients.input);
      continue;
    }
    own.weight = branch.algorithm->backward({.shape = branch.shape,
                                             .input = saved.input,
                                             .weight = saved.weights[i],
                                             .output_gradient = before_norm,
                                             .input_gradient = gradients.input,
                                             .adds = i > 0,
                                             .needs_weight_gradient = branch.trains_weight});
  }
  return gradients;
}

}  // namespace dtengine::tuned
