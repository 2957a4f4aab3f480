#include "dtengine/layers/functional.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "gpu/layers.h"
#include "layers/products.h"
#include "layers/tensor_traits.h"
#include "tuned/average_pool.h"
#include "tuned/global_pool.h"
#include "tuned/max_pool.h"
#include "tuned/row_layers.h"

namespace dtengine {

at::Tensor max_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding) {
  RECORD_USER_SCOPE("max_pool");
  if (const auto pooled = tuned::max_pool(input, kernel, stride, padding)) return *pooled;
  return at::max_pool2d(input, *kernel, *stride, *padding);
}

at::Tensor max_pool_over_zeros(const at::Tensor& input, Extent kernel, Extent end_padding) {
  RECORD_USER_SCOPE("max_pool");
  if (const auto pooled = tuned::max_pool_over_zeros(input, kernel, end_padding)) return *pooled;
  const auto [below, right] = *end_padding;
  return max_pool(at::constant_pad_nd(input, {0, right, 0, below}), kernel, /*stride=*/1, /*padding=*/0);
}

at::Tensor average_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding) {
  RECORD_USER_SCOPE("average_pool");
  if (const auto pooled = tuned::average_pool(input, kernel, stride, padding)) return *pooled;
  if (input.is_cpu() || both_are(padding, 0)) return at::avg_pool2d(input, *kernel, *stride, *padding);
  const auto [rows, columns] = *padding;
  return at::avg_pool2d(at::constant_pad_nd(input, {columns, columns, rows, rows}), *kernel, *stride);
}

at::Tensor global_average_pool(const at::Tensor& input) {
  if (gpu::has_kernels_for(input) && input.dim() == 4) return gpu::global_average_pool(input);
  if (const auto means = tuned::means_of_small_maps(input)) return *means;
  // A sum's gradient is a view, where a mean's is written out.
  if (suits_tuned_kernels(input) && input.dim() == 4)
    return input.sum({2, 3}, /*keepdim=*/true) / (input.size(2) * input.size(3));
  return at::adaptive_avg_pool2d(input, {1, 1});
}

at::Tensor fully_connected(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                           Activation activation) {
  const auto is_parameter = [](const at::Tensor& tensor) {
    return !tensor.defined() || (tensor.is_leaf() && tensor.requires_grad());
  };
  return apply_linear_steps(
      input, std::array{LinearStep{{weight, bias}, activation, is_parameter(weight) && is_parameter(bias)}});
}

at::Tensor softmax_of_rows(const at::Tensor& input) {
  RECORD_USER_SCOPE("softmax");
  if (const auto output = tuned::softmax_of_rows(input)) return *output;
  return input.softmax(-1);
}

at::Tensor attention(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                     int64_t heads, const at::Tensor& mask) {
  return attend({queries, keys, values}, heads, mask);
}

at::Tensor scale_and_add(const at::Tensor& x, const at::Tensor& factor, const at::Tensor& residual) {
  RECORD_USER_SCOPE("scale_and_add");
  if (const auto output = tuned::scale_and_add(x, factor, residual)) return *output;
  const at::Tensor scaled =
      factor.defined() ? x * factor.to(residual.defined() ? at::result_type(x, residual) : x.scalar_type())
                       : x;
  return residual.defined() ? residual + scaled : scaled;
}

}  // namespace dtengine
