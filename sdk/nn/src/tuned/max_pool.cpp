#include "tuned/max_pool.h"

#include <torch/csrc/autograd/custom_function.h>

#include <limits>

#include "gpu/layers.h"
#include "kernels/max_pool.h"
#include "layers/tensor_traits.h"
#include "tuned/sweeps.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {
namespace {

struct Pooling : torch::CustomClassHolder {
  kernels::Window window;
  std::vector<int64_t> input_sizes;
  float outside = 0;
  bool is_trained = false;
};

struct MaxPool : torch::autograd::Function<MaxPool> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const c10::intrusive_ptr<Pooling>& pooling) {
    const kernels::Window& window = pooling->window;
    at::Tensor output =
        new_images({input.size(0), input.size(1), window.down.positions, window.across.positions}, input);
    const at::Tensor winners = pooling->is_trained ? at::empty({output.numel()}, at::kByte) : at::Tensor();
    at::parallel_for(0, pixels_of(output), 64, [&](int64_t begin, int64_t end) {
      kernels::find_maxima(images_of(input), pooling->outside, window, begin, end - begin, images_of(output),
                           winners.defined() ? winners.data_ptr<uint8_t>() : nullptr);
    });
    context->save_for_backward({winners});
    context->saved_data["pooling"] = at::IValue::make_capsule(pooling);
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& output_gradients) {
    refuse_second_derivative();
    const auto pooling =
        c10::static_intrusive_pointer_cast<Pooling>(context->saved_data["pooling"].toCapsule());
    const at::Tensor winners = context->get_saved_variables()[0];
    const at::Tensor gradient = channels_last(output_gradients[0]);
    const at::Tensor of_input = new_images(pooling->input_sizes, gradient);
    at::parallel_for(0, of_input.size(0), 1, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) {
        kernels::spread_to_winners(images_of(gradient), winners.const_data_ptr<uint8_t>(), pooling->window,
                                   image, images_of(of_input));
      }
    });
    return {of_input, {}};
  }
};

/// `geometry` has only a kernel, a stride and padding.
std::optional<at::Tensor> pool_maxima(const at::Tensor& input, const ConvShape& geometry, float outside) {
  const auto pooling = c10::make_intrusive<Pooling>();
  pooling->window = forward_window(geometry, input.sizes());
  pooling->input_sizes = input.sizes().vec();
  pooling->outside = outside;
  pooling->is_trained = at::GradMode::is_enabled() && input.requires_grad();
  if (pooling->window.positions_in_image() == 0 || pooling->window.taps() > kernels::kMaxPooledTaps)
    return std::nullopt;
  if (gpu::has_kernels_for(input)) return gpu::max_pool(input, pooling->window);
  return MaxPool::apply(channels_last(input), pooling);
}

}  // namespace

std::optional<at::Tensor> max_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding) {
  if ((!suits_tuned_kernels(input) && !gpu::has_kernels_for(input)) || input.dim() != 4) return std::nullopt;
  if (!is_pooling_window(kernel, stride, padding)) return std::nullopt;
  return pool_maxima(input, {.kernel = kernel, .stride = stride, .padding = padding},
                     -std::numeric_limits<float>::infinity());
}

std::optional<at::Tensor> max_pool_over_zeros(const at::Tensor& input, Extent kernel, Extent end_padding) {
  if (!suits_tuned_kernels(input) || gpu::has_kernels_for(input) || input.dim() != 4 ||
      std::ranges::min(*kernel) < 1)
    return std::nullopt;
  return pool_maxima(input, {.kernel = kernel, .padding = 0, .end_padding = end_padding}, 0);
}

}  // namespace dtengine::tuned
