#include "dtengine/layers/functional.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "tuned/fused_layer.h"
#include "tuned/max_pool.h"

namespace dtengine {

at::Tensor max_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding) {
  RECORD_USER_SCOPE("max_pool");
  if (const auto pooled = tuned::max_pool(input, kernel, stride, padding)) return *pooled;
  return at::max_pool2d(input, *kernel, *stride, *padding);
}

at::Tensor fully_connected(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                           Activation activation) {
  RECORD_USER_SCOPE("fully_connected");
  const Epilogue epilogue{.activation = activation};
  // With few rows, rearranging the weights would take longer than multiplying them.
  if (input.is_cpu() && input.dim() == 2 && weight.dim() == 2 && input.size(0) >= 64) {
    const auto as_pixels = [](const at::Tensor& rows) {
      return rows.reshape({rows.size(0), 1, 1, -1}).permute({0, 3, 1, 2});
    };
    const ConvShape shape{.in_channels = weight.size(1), .out_channels = weight.size(0), .kernel = 1};
    const tuned::Branch branch{.shape = &shape,
                               .weight = as_pixels(weight),
                               .bias = bias,
                               .weight_is_temporary = !weight.is_leaf() || !weight.requires_grad()};
    if (const auto output = tuned::fused_layer(as_pixels(input), branch, epilogue)) return output->flatten(1);
  }
  return epilogue.apply(at::linear(input, weight, bias));
}

}  // namespace dtengine
