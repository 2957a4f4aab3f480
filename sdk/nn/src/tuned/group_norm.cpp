// Within one image a group norm has a mean and a scale for each channel, as a batch norm has, so it takes the
// same passes, an image at a time. With r = 1 / sqrt(variance + eps), g the gradient before the activation,
// and means over a group:
//
//   dx = g * weight * r - mean(g * weight) * r - (x - mean) * r^3 * mean(g * weight * (x - mean))
#include "tuned/group_norm.h"

#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

#include "layers/tensor_traits.h"
#include "tuned/channel_work.h"
#include "tuned/whole_tasks.h"

namespace dtengine::tuned {
namespace {
namespace grouped_norm {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Moments {
  double mean = 0;
  double r = 0;
};

struct Plan : torch::CustomClassHolder {
  int64_t groups = 0;
  double eps = 0;
  Activation activation = Activation::kNone;
  bool has_residual = false;
  std::vector<Moments> moments;  ///< [N, groups]

  std::span<Moments> moments_of(int64_t image) { return std::span(moments).subspan(image * groups, groups); }
};

/// The blocks of one image, with pixels numbered through all images.
class ImageBlocks {
 public:
  explicit ImageBlocks(const at::Tensor& images)
      : area_(images.size(2) * images.size(3)), blocks_(pixel_blocks(images.narrow(0, 0, 1))) {}

  int64_t area() const { return area_; }

  template <class Visit>
  void for_each(int64_t image, const Visit& visit) const {
    blocks_.for_each_block(
        [&](int64_t part, int64_t first, int64_t count) { visit(part, (image * area_) + first, count); });
  }

 private:
  int64_t area_;
  Partition blocks_;
};

/// numbers(channel) gives that channel's mean, scale and bias.
template <class Numbers>
ChannelFunction function_from(int64_t channels, const Numbers& numbers) {
  const NormStep step{.mean = at::empty({channels}, at::kFloat),
                      .scale = at::empty({channels}, at::kFloat),
                      .bias = at::empty({channels}, at::kFloat)};
  const std::array rows = {step.mean.data_ptr<float>(), step.scale.data_ptr<float>(),
                           step.bias.data_ptr<float>()};
  for (int64_t c = 0; c < channels; ++c) {
    const std::array<double, 3> own = numbers(c);
    for (size_t i = 0; i < rows.size(); ++i) rows[i][c] = static_cast<float>(own[i]);
  }
  return {step, channels};
}

ChannelFunction norm_function(std::span<const Moments> moments, const at::Tensor& weight,
                              const at::Tensor& bias) {
  const int64_t width = weight.numel() / std::ssize(moments);
  return function_from(weight.numel(), [&, weights = weight.const_data_ptr<float>(),
                                        biases = bias.const_data_ptr<float>()](int64_t c) {
    const auto [mean, r] = moments[c / width];
    return std::array<double, 3>{mean, weights[c] * r, biases[c]};
  });
}

/// For each group, the means over its `values` of the two totals, each channel's times weight(channel).
template <class Weight>
std::vector<std::array<double, 2>> group_means(const at::Tensor& totals, int64_t groups, int64_t area,
                                               const Weight& weight) {
  const int64_t channels = totals.size(1);
  const int64_t width = channels / groups;
  const auto* const sums = totals.const_data_ptr<double>();
  std::vector<std::array<double, 2>> means(groups);
  for (int64_t c = 0; c < channels; ++c) {
    const double share = weight(c) / static_cast<double>(width * area);
    means[c / width][0] += sums[c] * share;
    means[c / width][1] += sums[channels + c] * share;
  }
  return means;
}

/// Holds the tensors of a backward pass.
struct Gradients {
  at::Tensor x;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor y;  ///< Undefined if the activation's gradient can be told from x.
  at::Tensor dy;
  at::Tensor g;  ///< Undefined if it is not stored.
  at::Tensor dx;

  /// Fills in g and dx for one image, and gives its sums of g and of g * (x - mean).
  at::Tensor find(Plan& plan, const ImageBlocks& blocks, int64_t image) const {
    const int64_t channels = x.size(1);
    const std::span<const Moments> moments = plan.moments_of(image);
    const ChannelFunction function = norm_function(moments, weight, bias);
    const kernels::ChannelAffine affine = function.with(nonlinearity_of(plan.activation));
    ChannelSums sums(channels);
    blocks.for_each(image, [&](int64_t part, int64_t start, int64_t pixels) {
      sums.add(part, {start, start + pixels}, [&](int64_t first, int64_t count, kernels::ChannelTotals run) {
        kernels::sum_gradients(affine, from_pixel(x, first), from_pixel(dy, first), from_pixel(y, first),
                               count * channels, from_pixel(g, first), run);
      });
    });
    at::Tensor totals = sums.totals();
    if (!dx.defined()) return totals;

    // A batch norm's pass would need these two terms divided by the weight, which may be zero.
    const auto means =
        group_means(totals, plan.groups, blocks.area(),
                    [weights = weight.const_data_ptr<float>()](int64_t c) { return weights[c]; });
    const ChannelFunction corrections = function_from(channels, [&](int64_t c) {
      const int64_t group = c / (channels / plan.groups);
      const auto [mean, r] = moments[group];
      return std::array{mean, -r * r * r * means[group][1], -r * means[group][0]};
    });
    const std::vector<float> zeros(affine.period);
    const kernels::Nonlinearity none = nonlinearity_of(Activation::kNone);
    const kernels::ChannelAffine pending = g.defined() ? function.with(none) : affine;
    blocks.for_each(image, [&](int64_t /*part*/, int64_t first, int64_t count) {
      const Values to = from_pixel(dx, first);
      kernels::input_gradient(pending, from_pixel(x, first), from_pixel(g.defined() ? g : dy, first),
                              g.defined(), zeros.data(), zeros.data(), count * channels, to);
      kernels::normalize(corrections.with(none), from_pixel(x, first), to, count * channels, to);
    });
    return totals;
  }
};

struct GroupNorm : torch::autograd::Function<GroupNorm> {
  /// The inputs are x, the weight, the bias and any residual.
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const c10::intrusive_ptr<Plan>& plan) {
    const at::Tensor& x = inputs[0];
    const at::Tensor residual = plan->has_residual ? inputs[3] : at::Tensor();
    at::Tensor y = new_images(x.sizes(), x);
    const int64_t channels = x.size(1);
    const ImageBlocks blocks(x);
    plan->moments.resize(x.size(0) * plan->groups);
    for_each_task(x.size(0), [&](int64_t image) {
      ChannelSums sums(channels);
      blocks.for_each(image, [&](int64_t part, int64_t first, int64_t count) {
        sums.add_powers(part, from_pixel(x, first), count);
      });
      const std::span<Moments> moments = plan->moments_of(image);
      std::ranges::transform(
          group_means(sums.totals(), plan->groups, blocks.area(), [](int64_t) { return 1; }), moments.begin(),
          [&](const std::array<double, 2>& powers) {
            const double variance = std::max(powers[1] - (powers[0] * powers[0]), 0.0);
            return Moments{powers[0], 1 / std::sqrt(variance + plan->eps)};
          });
      const ChannelFunction function = norm_function(moments, inputs[1], inputs[2]);
      blocks.for_each(image, [&](int64_t /*part*/, int64_t first, int64_t count) {
        kernels::normalize(function.with(nonlinearity_of(plan->activation)), from_pixel(x, first),
                           from_pixel(residual, first), count * channels, from_pixel(y, first));
      });
    });
    const bool needs_output = plan->has_residual && plan->activation != Activation::kNone;
    context->save_for_backward({x, inputs[1], inputs[2], needs_output ? y : at::Tensor()});
    context->saved_data["plan"] = at::IValue::make_capsule(plan);
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const auto plan = c10::static_intrusive_pointer_cast<Plan>(context->saved_data["plan"].toCapsule());
    const variable_list saved = context->get_saved_variables();
    const bool owns_dy = is_unshared(output_gradients[0]);
    Gradients all{saved[0], saved[1], saved[2], saved[3], channels_last(output_gradients[0])};
    const auto in_place_of_dy = [&] { return owns_dy ? all.dy : new_images(all.x.sizes(), all.x); };
    if (all.y.defined() || !is_clamp(plan->activation)) all.g = in_place_of_dy();
    if (context->needs_input_grad(0))
      all.dx = plan->has_residual ? new_images(all.x.sizes(), all.x)
               : all.g.defined()  ? all.g
                                  : in_place_of_dy();

    const int64_t channels = all.x.size(1);
    const ImageBlocks blocks(all.x);
    std::vector<at::Tensor> by_image(all.x.size(0));
    for_each_task(all.x.size(0), [&](int64_t image) { by_image[image] = all.find(*plan, blocks, image); });
    const at::Tensor totals = at::zeros({2, channels}, at::kDouble);
    auto* const of_parameters = totals.data_ptr<double>();
    for (int64_t image = 0; image < std::ssize(by_image); ++image) {
      const auto* const sums = by_image[image].const_data_ptr<double>();
      const std::span<const Moments> moments = plan->moments_of(image);
      for (int64_t c = 0; c < channels; ++c) {
        of_parameters[c] += sums[channels + c] * moments[c / (channels / plan->groups)].r;
        of_parameters[channels + c] += sums[c];
      }
    }
    variable_list gradients = {all.dx, totals[0].to(at::kFloat), totals[1].to(at::kFloat)};
    if (plan->has_residual) gradients.push_back(all.g.defined() ? all.g : all.dy);
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace grouped_norm
}  // namespace

std::optional<at::Tensor> group_norm(const at::Tensor& input, int64_t groups, const at::Tensor& weight,
                                     const at::Tensor& bias, double eps, const Epilogue& epilogue) {
  if (!suits_tuned_kernels(input) || input.dim() != 4 || !is_cpu_float(weight) || !is_cpu_float(bias) ||
      input.size(1) != weight.numel() || input.size(1) != bias.numel() || groups < 1 ||
      input.size(1) % groups != 0)
    return std::nullopt;
  const at::Tensor& residual = epilogue.residual;
  const auto plan = c10::make_intrusive<grouped_norm::Plan>();
  plan->groups = groups;
  plan->eps = eps;
  plan->has_residual = residual.defined() && residual.is_cpu() && residual.sizes() == input.sizes() &&
                       residual.scalar_type() == input.scalar_type();
  // What the passes cannot do follows them: a sum in another type or shape, and a gradient that needs the
  // sum.
  Epilogue rest{.residual = plan->has_residual ? at::Tensor() : residual, .activation = epilogue.activation};
  if (!residual.defined() || (plan->has_residual && is_clamp(epilogue.activation)))
    std::swap(plan->activation, rest.activation);
  std::vector inputs = {channels_last(input), weight.contiguous(), bias.contiguous()};
  if (plan->has_residual) inputs.push_back(channels_last(residual));
  return rest.apply(grouped_norm::GroupNorm::apply(at::TensorList(inputs), plan));
}

}  // namespace dtengine::tuned
