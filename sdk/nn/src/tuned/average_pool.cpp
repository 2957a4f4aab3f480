// A depthwise convolution whose taps are all alike. Its gradient needs nothing from the forward pass.
#include "tuned/average_pool.h"

#include <torch/csrc/autograd/custom_function.h>

#include "layers/tensor_traits.h"
#include "tuned/convolution.h"

namespace dtengine::tuned {
namespace {

struct Averaging : torch::CustomClassHolder {
  ConvShape shape;
  std::vector<int64_t> input_sizes;

  at::Tensor weight() const {
    const auto [rows, columns] = *shape.kernel;
    return at::full({shape.groups, 1, rows, columns}, 1.0 / static_cast<double>(rows * columns), at::kFloat);
  }
};

struct AveragePool : torch::autograd::Function<AveragePool> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const c10::intrusive_ptr<Averaging>& averaging) {
    at::Tensor output = new_images(output_sizes(averaging->shape, input.sizes()), input);
    kDepthwise.forward(averaging->shape, {.images = input}, kDepthwise.prepare(averaging->weight()), output,
                       nullptr);
    context->saved_data["averaging"] = at::IValue::make_capsule(averaging);
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& output_gradients) {
    refuse_second_derivative();
    const auto averaging =
        c10::static_intrusive_pointer_cast<Averaging>(context->saved_data["averaging"].toCapsule());
    const at::Tensor of_input = new_images(averaging->input_sizes, output_gradients[0]);
    // Of the input, only the sizes are read.
    kDepthwise.backward({.shape = averaging->shape,
                         .input = {.images = of_input},
                         .weight = averaging->weight(),
                         .output_gradient = {.images = channels_last(output_gradients[0])},
                         .input_gradient = {.tensor = of_input}});
    return {of_input, {}};
  }
};

}  // namespace

std::optional<at::Tensor> average_pool(const at::Tensor& input, Extent kernel, Extent stride,
                                       Extent padding) {
  if (!suits_tuned_kernels(input) || input.dim() != 4 || !is_pooling_window(kernel, stride, padding))
    return std::nullopt;
  const int64_t channels = input.size(1);
  const auto averaging = c10::make_intrusive<Averaging>();
  averaging->shape = {.in_channels = channels,
                      .out_channels = channels,
                      .kernel = kernel,
                      .stride = stride,
                      .padding = padding,
                      .groups = channels};
  averaging->input_sizes = input.sizes().vec();
  if (std::ranges::min(output_sizes(averaging->shape, input.sizes())) == 0) return std::nullopt;
  return AveragePool::apply(channels_last(input), averaging);
}

}  // namespace dtengine::tuned
