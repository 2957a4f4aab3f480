// Winograd's convolution of a few small maps, in inference. Reading transformed kernels, which are four times
// the weights, would take longer than the products of so few tiles. So they are transformed as they are used.
#include "kernels/gemm.h"
#include "tuned/convolution.h"
#include "tuned/winograd_planes.h"

namespace dtengine::tuned {
namespace {
namespace few_tiles {

using kernels::FewTiles;

at::Tensor prepare(const at::Tensor& weight) {
  return kDirect.prepare(weight);
}

void forward(const ConvShape& shape, const PixelSource& source, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  const at::Tensor whole = source.whole();
  const kernels::Images input = images_of(whole);
  const int64_t tiles = winograd::count_tiles(input);
  const winograd::PlaneBuffer bordered(tiles, shape.in_channels);
  const winograd::PlaneBuffer products(tiles, shape.out_channels);
  winograd::transform_tiles(kernels::transform_bordered_tiles, input, 0, tiles, bordered.planes);
  const FewTiles task{.tiles = kernels::TileGrid(input).users(0, tiles),
                      .ins = shape.in_channels,
                      .terms_in_run = kernels::terms_in_run(shape.in_channels),
                      .bordered = bordered.planes,
                      .weights = prepared.const_data_ptr<float>(),
                      .products = products.planes};
  Partition(shape.out_channels / FewTiles::kColumns, 1).share_parts([&](const Partition::Share& share) {
    const Scratch room(1, task.room());
    share.for_each_block([&](int64_t /*part*/, int64_t slice, int64_t /*count*/) {
      kernels::multiply_few_tiles(task, slice * FewTiles::kColumns, room.row(0));
    });
  });
  winograd::transform_tiles(kernels::restore_output, images_of(output), 0, tiles, products.planes);
  if (finish) pixel_blocks(output).for_each_block(finish);
}

}  // namespace few_tiles
}  // namespace

bool has_few_tiles(const ConvShape& shape, at::IntArrayRef input_sizes) {
  using kernels::FewTiles;
  const int64_t tiles =
      input_sizes[0] * kernels::tiles_along(input_sizes[2]) * kernels::tiles_along(input_sizes[3]);
  // A narrow layer's transformed kernels come from cache.
  const int64_t most_tiles = winograd::is_wide(shape.in_channels, shape.out_channels) ? 40 : 4;
  return tiles <= most_tiles && shape.out_channels % FewTiles::kColumns == 0 &&
         shape.in_channels % FewTiles::kTerms == 0 &&
         kernels::terms_in_run(shape.in_channels) % FewTiles::kTerms == 0;
}

const ConvAlgorithm kWinogradOfFewTiles = {few_tiles::prepare, few_tiles::forward, /*backward=*/nullptr};

}  // namespace dtengine::tuned
