// Winograd's convolution of one small image, in inference. Reading transformed kernels, which are four times
// the weights, would take longer than the products of so few tiles. So they are transformed as they are used.
#include "tuned/convolution.h"
#include "tuned/gemm_operands.h"
#include "tuned/winograd_planes.h"

namespace dtengine::tuned {
namespace {
namespace few_tiles {

using kernels::FewTiles;

/// Rows are [taps, in], and columns are outputs.
at::Tensor prepare(const at::Tensor& any_weight) {
  const at::Tensor weight = any_weight.contiguous(at::MemoryFormat::ChannelsLast);
  const int64_t depth = weight.numel() / weight.size(0);
  const Panels panels(depth, weight.size(0), Element::kFloat);
  panels.pack_transposed({values_of(weight), depth}, depth);
  return panels.tensor();
}

void forward(const ConvShape& shape, const PixelSource& source, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  const at::Tensor whole = source.whole();
  const kernels::Images input = images_of(whole);
  const int64_t tiles = input.count * kernels::tiles_along(input.height) * kernels::tiles_along(input.width);
  const winograd::PlaneBuffer bordered(tiles, shape.in_channels);
  const winograd::PlaneBuffer products(tiles, shape.out_channels);
  kernels::transform_bordered_tiles(input, 0, tiles, bordered.planes);
  const FewTiles task{.tiles = kernels::TileGrid(input).users(0, tiles),
                      .ins = shape.in_channels,
                      .terms_in_run = kernels::terms_in_run(shape.in_channels),
                      .bordered = bordered.planes,
                      .weights = prepared.const_data_ptr<float>(),
                      .products = products.planes};
  Partition(shape.out_channels / FewTiles::kColumns, 1)
      .for_each_block([&](int64_t /*part*/, int64_t slice, int64_t /*count*/) {
        kernels::multiply_few_tiles(task, slice * FewTiles::kColumns);
      });
  kernels::restore_output(images_of(output), 0, tiles, products.planes);
  if (finish) finish(0, 0, pixels_of(output));
}

}  // namespace few_tiles
}  // namespace

bool has_few_tiles(const ConvShape& shape, at::IntArrayRef input_sizes) {
  using kernels::FewTiles;
  const int64_t tiles =
      input_sizes[0] * kernels::tiles_along(input_sizes[2]) * kernels::tiles_along(input_sizes[3]);
  return tiles <= FewTiles::kMostTiles && shape.out_channels % FewTiles::kColumns == 0 &&
         shape.in_channels % FewTiles::kTerms == 0 &&
         kernels::terms_in_run(shape.in_channels) % FewTiles::kTerms == 0;
}

const ConvAlgorithm kWinogradOfFewTiles = {few_tiles::prepare, few_tiles::forward, /*backward=*/nullptr};

}  // namespace dtengine::tuned
