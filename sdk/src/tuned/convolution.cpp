#include "tuned/convolution.h"

#include "kernels/winograd_transforms.h"
#include "layers/tensor_traits.h"
#include "tuned/sweeps.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {
namespace {

bool suits_winograd(const ConvShape& shape, at::IntArrayRef sizes, bool trains) {
  const bool applies = both_are(shape.kernel, 3) && both_are(shape.stride, 1) &&
                       both_are(shape.dilation, 1) && both_are(shape.effective_padding(), 1) &&
                       shape.in_channels >= kLine && shape.out_channels >= kLine;
  const int64_t tiles = sizes[0] * kernels::tiles_along(sizes[2]) * kernels::tiles_along(sizes[3]);
  // It takes enough tiles to pay for reading four times the weights, and in training for transforming them.
  // And tiles must not lie mostly outside the image.
  return applies && tiles >= (trains ? 32 : 12) && sizes[0] * sizes[2] * sizes[3] >= 6 * tiles;
}

}  // namespace

std::array<int64_t, 4> output_sizes(const ConvShape& shape, at::IntArrayRef input_sizes) {
  const kernels::Window window = forward_window(shape, input_sizes);
  return {input_sizes[0], shape.out_channels, window.down.positions, window.across.positions};
}

const ConvAlgorithm* choose_algorithm(const ConvShape& shape, at::IntArrayRef input_sizes, bool trains) {
  // ATen has the words for what is wrong.
  const auto is_positive = [](int64_t size) { return size > 0; };
  if (input_sizes[1] != shape.in_channels || !std::ranges::all_of(*shape.stride, is_positive) ||
      !std::ranges::all_of(*shape.dilation, is_positive) ||
      !std::ranges::all_of(output_sizes(shape, input_sizes), is_positive)) {
    return nullptr;
  }
  if (shape.groups == 1) return suits_winograd(shape, input_sizes, trains) ? &kWinograd : &kDirect;
  return shape.groups == shape.in_channels && shape.groups == shape.out_channels ? &kDepthwise : nullptr;
}

}  // namespace dtengine::tuned
