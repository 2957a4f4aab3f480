#include "tuned/convolution.h"

#include <ATen/cpu/Utils.h>
#include <hwy/targets.h>

#include "dtengine/tuning.h"
#include "kernels/winograd_transforms.h"
#include "layers/tensor_traits.h"
#include "tuned/sweeps.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {
namespace {

bool suits_winograd(const ConvShape& shape, at::IntArrayRef sizes, int64_t fewest_tiles) {
  const bool applies = both_are(shape.kernel, 3) && both_are(shape.stride, 1) &&
                       both_are(shape.dilation, 1) && both_are(shape.effective_padding(), 1) &&
                       both_are(shape.end_padding, 0) && shape.in_channels >= kLine &&
                       shape.out_channels >= kLine;
  const int64_t tiles = sizes[0] * kernels::tiles_along(sizes[2]) * kernels::tiles_along(sizes[3]);
  // Tiles must not lie mostly outside the image.
  return applies && tiles >= fewest_tiles && sizes[0] * sizes[2] * sizes[3] >= 6 * tiles;
}

/// With fewer channels, rounding the factors takes as long as it saves. With more, the error nears twice that
/// of a direct convolution in bfloat16.
bool suits_int16(const ConvShape& shape) {
  return std::min(shape.in_channels, shape.out_channels) >= 48 &&
         std::max(shape.in_channels, shape.out_channels) <= 512;
}

Bf16Unit find_bf16_unit() {
#if HWY_ARCH_X86_64
  if ((hwy::SupportedTargets() & HWY_AVX3) == 0) return Bf16Unit::kNone;
  // LibTorch asks the kernel for leave to use the tiles.
  if (__builtin_cpu_supports("amx-bf16") && at::cpu::init_amx()) return Bf16Unit::kAmx;
  if ((hwy::SupportedTargets() & HWY_AVX3_ZEN4) != 0 && __builtin_cpu_is("amd")) return Bf16Unit::kVector;
#endif
  return Bf16Unit::kNone;
}

const ConvAlgorithm* choose_dense(const ConvShape& shape, at::IntArrayRef sizes, Bf16Unit unit, bool trains) {
  const auto [rows, columns] = *shape.effective_padding();
  const bool has_usual_padding =
      both_are(shape.kernel, 1) ? rows == 0 && columns == 0 : rows >= 0 && columns >= 0;
  if (unit == Bf16Unit::kAmx && has_usual_padding && both_are(shape.end_padding, 0)) return &kOneDnn;
  const bool is_int16 = unit == Bf16Unit::kVector && suits_int16(shape);
  if (!trains && !is_int16 && has_few_tiles(shape, sizes) && suits_winograd(shape, sizes, 1))
    return &kWinogradOfFewTiles;
  // It takes enough tiles to pay for reading four times the weights, and in training for transforming them.
  const int64_t fewest_tiles = trains ? 32 : 12;
  // A quarter of the multiplications in float32 takes less time than all of them in bfloat16.
  if (suits_winograd(shape, sizes, BatchInvariance::is_wanted() ? 1 : fewest_tiles))
    return is_int16 ? &kWinograd16 : &kWinograd;
  return unit == Bf16Unit::kVector ? &kPaired : &kDirect;
}

/// Whether a dense algorithm saves more than it takes to copy each group's channels out and back.
bool has_wide_groups(const ConvShape& shape) {
  const ConvShape group = shape_of_group(shape);
  const int64_t side = both_are(shape.kernel, 1) ? 128 : 32;
  return group.in_channels * group.out_channels > side * side;
}

}  // namespace

Bf16Unit& bf16_unit() {
  static Bf16Unit unit = find_bf16_unit();
  return unit;
}

bool can_write_parts(const ConvAlgorithm& algorithm, const ConvShape& shape) {
  if (shape.groups > 1) return shape.groups == shape.in_channels && shape.groups == shape.out_channels;
  const bool skips_no_pixel = both_are(shape.dilation, 1) && shape.kernel->at(0) >= shape.stride->at(0) &&
                              shape.kernel->at(1) >= shape.stride->at(1);
  return (&algorithm == &kDirect || &algorithm == &kPaired) && skips_no_pixel;
}

ConvShape shape_of_group(ConvShape shape) {
  shape.in_channels /= shape.groups;
  shape.out_channels /= shape.groups;
  shape.groups = 1;
  return shape;
}

std::array<int64_t, 4> output_sizes(const ConvShape& shape, at::IntArrayRef input_sizes) {
  const kernels::Window window = forward_window(shape, input_sizes);
  return {input_sizes[0], shape.out_channels, window.down.positions, window.across.positions};
}

const ConvAlgorithm* choose_algorithm(const ConvShape& shape, at::IntArrayRef input_sizes,
                                      at::ScalarType type, bool trains) {
  // ATen has the words for what is wrong.
  const auto is_positive = [](int64_t size) { return size > 0; };
  if (input_sizes[1] != shape.in_channels || !std::ranges::all_of(*shape.stride, is_positive) ||
      !std::ranges::all_of(*shape.dilation, is_positive) ||
      !std::ranges::all_of(output_sizes(shape, input_sizes), is_positive)) {
    return nullptr;
  }
  if (shape.groups > 1 && !has_wide_groups(shape)) return &kDepthwise;
  const Bf16Unit unit = type == at::kBFloat16 ? bf16_unit() : Bf16Unit::kNone;
  const ConvAlgorithm* dense = choose_dense(shape_of_group(shape), input_sizes, unit, trains);
  // The library takes groups itself.
  return shape.groups > 1 && dense->is_external ? nullptr : dense;
}

}  // namespace dtengine::tuned
