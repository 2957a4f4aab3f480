// Winograd's convolution of a few small maps, in inference. Reading transformed kernels, which are four times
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
  const kernels::TileGrid grid(input);
  at::parallel_for(0, tiles, 1, [&](int64_t begin, int64_t end) {
    kernels::transform_bordered_tiles(input, begin, end - begin, bordered.planes.after(grid.users(0, begin)));
  });
  const FewTiles task{.tiles = grid.users(0, tiles),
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
  at::parallel_for(0, tiles, 1, [&](int64_t begin, int64_t end) {
    kernels::restore_output(images_of(output), begin, end - begin,
                            products.planes.after(grid.users(0, begin)));
  });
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
