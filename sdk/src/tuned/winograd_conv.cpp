// kernels/winograd_transforms.h on LibTorch's threads. Tiles go through transform, product and inverse a
// block at a time, so that they stay in cache.
#include <numeric>

#include "kernels/gemm.h"
#include "kernels/window.h"
#include "kernels/winograd_transforms.h"
#include "layers/tensor_traits.h"
#include "tuned/convolution.h"
#include "tuned/weight_panels.h"

namespace dtengine::tuned {
namespace {
namespace winograd {

using kernels::Images;
using kernels::kTilePositions;
using kernels::Planes;
using kernels::tiles_along;

constexpr int64_t kTaps = 9;

/// Room for a matrix at each position.
class PlaneBuffer {
 public:
  PlaneBuffer(int64_t rows, int64_t columns) {
    const int64_t row_stride = columns <= 64 && columns % kLine == 0 ? columns : spread_stride(columns);
    const int64_t plane_stride = spread_stride(rows * row_stride);
    // Products read to the end of a cache line, where a stray subnormal would be slow.
    const int64_t size = kTilePositions * plane_stride;
    storage_ = columns % kLine == 0 ? at::empty({size}, at::kFloat) : at::zeros({size}, at::kFloat);
    planes = {.data = storage_.data_ptr<float>(), .row_stride = row_stride, .plane_stride = plane_stride};
  }

  Planes planes;

 private:
  at::Tensor storage_;
};

int64_t count_tiles(const Images& images) {
  return images.count * tiles_along(images.height) * tiles_along(images.width);
}

/// About the pixels of the `count` tiles after those from `first` on.
kernels::Upcoming tiles_ahead(const Images& images, int64_t first, int64_t count) {
  const kernels::Window tiles{.down = {.positions = tiles_along(images.height), .taps = 2},
                              .across = {tiles_along(images.width)}};
  return source_ahead(images, tiles, first, count);
}

template <class Transform>
void transform_tiles(Transform transform, const Images& images, int64_t first, int64_t count,
                     const Planes& planes) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    transform(images, first + begin, end - begin, planes.from_row(begin));
  });
}

/// For each position, c = a * b. `shape` has all but the three matrices.
void multiply_planes(kernels::Gemm shape, const Planes& a, const Planes& b, const Planes& c,
                     const kernels::UpcomingPair& upcoming) {
  shape.b_stride = b.row_stride;
  shape.c_stride = c.row_stride;
  at::parallel_for(0, kTilePositions, 1, [&](int64_t begin, int64_t end) {
    kernels::Gemm product = shape;
    for (int64_t position = begin; position < end; ++position) {
      product.a = a.plane(position);
      product.b = b.plane(position);
      product.c = c.plane(position);
      kernels::multiply(
          product, {upcoming[0].part(position, kTilePositions), upcoming[1].part(position, kTilePositions)});
    }
  });
}

Planes planes_of(const at::Tensor& transformed) {
  return {.data = transformed.data_ptr<float>(), .row_stride = kLine, .plane_stride = transformed.size(1)};
}

/// A packed [depth, columns] matrix at each position, from panels of [taps, depth] rows.
template <class PackPanel>
at::Tensor transform_kernels(int64_t depth, int64_t columns, const PackPanel& pack_panel) {
  const int64_t panels = at::divup(columns, kLine);
  const int64_t panel_size = depth * kLine;
  at::Tensor transformed = at::empty({kTilePositions, spread_stride(panels * panel_size)}, at::kFloat);
  at::parallel_for(0, panels, 1, [&](int64_t begin, int64_t end) {
    const Scratch taps(kTaps, panel_size, panel_size);
    for (int64_t panel = begin; panel < end; ++panel) {
      pack_panel(panel, taps.row(0));
      kernels::transform_kernel(taps.row(0), panel_size, planes_of(transformed).from_row(panel * depth));
    }
  });
  return transformed;
}

at::Tensor prepare(const at::Tensor& any_weight) {
  const at::Tensor weight = channels_last(any_weight);
  return transform_kernels(weight.size(1), weight.size(0),
                           [&](int64_t panel, float* to) { pack_forward_panel(weight, panel, to); });
}

/// The input's gradient is the output's, convolved with the kernels turned half a turn.
at::Tensor transform_turned(const at::Tensor& any_weight) {
  static constexpr std::array<int64_t, kTaps> kTurned = {8, 7, 6, 5, 4, 3, 2, 1, 0};
  const at::Tensor weight = channels_last(any_weight);
  return transform_kernels(weight.size(0), weight.size(1), [&](int64_t panel, float* to) {
    pack_backward_panel(weight, kTurned, panel, to);
  });
}

/// Every block reads all of the transformed kernels, so the larger they are, the more tiles it takes.
int64_t tiles_in_block(int64_t ins, int64_t outs) {
  if (ins * outs > int64_t{256} * 256) return 144;
  return ins + outs > 64 && ins + outs <= 128 ? 28 : 48;
}

void convolve(const Images& input, const at::Tensor& transformed, const Images& output, bool adds,
              const Finish& finish) {
  const int64_t across = tiles_along(input.width);
  const int64_t down = tiles_along(input.height);
  const auto first_pixel = [&](int64_t tile) {
    const int64_t row = tile / across;
    return ((row / down * input.height) + (row % down * kernels::kTileSide)) * input.width;
  };
  // Whole rows of tiles make a run of pixels.
  const int64_t tiles = count_tiles(input);
  const Partition partition(tiles, tiles_in_block(input.channels, output.channels), across);
  partition.share([&](int64_t first_part, int64_t end_part) {
    const PlaneBuffer inputs(partition.largest_block(), input.channels);
    const PlaneBuffer products(partition.largest_block(), output.channels);
    partition.for_each_block(first_part, end_part, [&](int64_t part, int64_t first, int64_t count) {
      transform_tiles(kernels::transform_input, input, first, count, inputs.planes);
      multiply_planes({.rows = count,
                       .columns = output.channels,
                       .depth = input.channels,
                       .a_row_stride = inputs.planes.row_stride,
                       .b_panel_stride = input.channels * kLine},
                      inputs.planes, planes_of(transformed), products.planes,
                      {tiles_ahead(input, first, count), tiles_ahead(output, first, count)});
      transform_tiles(adds ? kernels::add_restored_output : kernels::restore_output, output, first, count,
                      products.planes);
      if (finish) finish(part, first_pixel(first), first_pixel(first + count) - first_pixel(first));
    });
  });
}

void forward(const ConvShape& /*shape*/, const at::Tensor& input, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  convolve(images_of(input), prepared, images_of(output), /*adds=*/false, finish);
}

at::Tensor weight_gradient(const Images& input, const Images& gradient) {
  const int64_t ins = input.channels;
  const int64_t outs = gradient.channels;
  const int64_t tiles = count_tiles(input);
  const bool sums_fit_in_cache = ins * outs <= int64_t{64} * 64;
  const Partition partition(tiles, sums_fit_in_cache ? tiles_in_block(ins, outs) : 128, 1,
                            sums_fit_in_cache ? tiles / 256 : 1);
  const at::Tensor by_part = at::empty({partition.parts(), outs, 3, 3, ins}, at::kFloat);

  partition.share([&](int64_t first_part, int64_t end_part) {
    const PlaneBuffer inputs(partition.largest_block(), ins);
    const PlaneBuffer gradients(partition.largest_block(), outs);
    const PlaneBuffer sums(outs, ins);
    for (int64_t part = first_part; part < end_part; ++part) {
      bool has_started = false;
      partition.for_each_block(part, part + 1, [&](int64_t /*part*/, int64_t first, int64_t count) {
        transform_tiles(kernels::transform_input, input, first, count, inputs.planes);
        transform_tiles(kernels::transform_output_gradient, gradient, first, count, gradients.planes);
        multiply_planes({.rows = outs,
                         .columns = ins,
                         .depth = count,
                         .a_row_stride = 1,
                         .a_depth_stride = gradients.planes.row_stride,
                         .adds = std::exchange(has_started, true)},
                        gradients.planes, inputs.planes, sums.planes,
                        {tiles_ahead(input, first, count), tiles_ahead(gradient, first, count)});
      });
      float* const result = by_part.data_ptr<float>() + (part * by_part.stride(0));
      at::parallel_for(0, outs, 1, [&](int64_t first_out, int64_t end_out) {
        for (int64_t out = first_out; out < end_out; ++out)
          kernels::restore_kernel_gradient(sums.planes.from_row(out), ins, result + (out * kTaps * ins));
      });
    }
  });
  return sum_of_parts(by_part).permute({0, 3, 1, 2});
}

at::Tensor backward(const ConvBackward& task) {
  const at::Tensor gradient = task.output_gradient.whole();
  at::Tensor of_weight;
  if (task.needs_weight_gradient) of_weight = weight_gradient(images_of(task.input), images_of(gradient));
  if (task.input_gradient.defined())
    convolve(images_of(gradient), transform_turned(task.weight), images_of(task.input_gradient), task.adds,
             {});
  return of_weight;
}

}  // namespace winograd
}  // namespace

const ConvAlgorithm kWinograd = {winograd::prepare, winograd::forward, winograd::backward};

}  // namespace dtengine::tuned
