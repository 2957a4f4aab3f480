// Convolution as matrix products, a block of pixels at a time. With p the rows of patches under the window,
// g the rows of the output's gradient and w the weights:
//
//   y = p w        dw = g' p        dx = (patches of g) (turned w)
//
// A 1x1 convolution's patches are its pixels, so its two gradients share one pass over g.
#include <optional>

#include "kernels/matrix_product.h"
#include "kernels/patches.h"
#include "layers/tensor_traits.h"
#include "tuned/convolution.h"
#include "tuned/sweeps.h"
#include "tuned/weight_panels.h"

namespace dtengine::tuned {

namespace {
namespace direct {

using kernels::Images;
using kernels::kRowBlock;
using kernels::Product;
using kernels::Window;

constexpr int64_t kValuesInCache = int64_t{64} * 1024;  // Half of a small second-level cache.
/// Every block reads all the weights. If those stay in cache, blocks are small enough for the next to join
/// them.
int64_t rows_in_block(int64_t depth, int64_t columns) {
  return depth * columns > kValuesInCache / 2
             ? 132
             : std::clamp<int64_t>(kValuesInCache / 4 / (depth + columns), 48, 240);
}

void multiply_shared(const Product& product, kernels::UpcomingPair upcoming) {
  if (upcoming[0].count + upcoming[1].count > kValuesInCache) upcoming = {};  // It would push this block out.
  const bool by_columns = product.columns >= 8 * kLine && product.columns >= product.rows / 2;
  const int64_t size = by_columns ? product.columns : product.rows;
  const int64_t unit = by_columns ? 4 * kLine : kRowBlock;
  at::parallel_for(0, at::divup(size, unit), 1, [&](int64_t begin, int64_t end) {
    const int64_t count = std::min(end * unit, size) - (begin * unit);
    kernels::multiply(
        by_columns ? product.with_columns(begin * unit, count) : product.with_rows(begin * unit, count),
        upcoming);
  });
}

/// [panels, depth, kLine]
template <class PackPanel>
at::Tensor pack(int64_t columns, int64_t depth, const PackPanel& pack_panel) {
  at::Tensor packed = at::empty({at::divup(columns, kLine), depth, kLine}, at::kFloat);
  at::parallel_for(0, packed.size(0), at::divup(1024, depth), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel)
      pack_panel(panel, packed.data_ptr<float>() + (panel * depth * kLine));
  });
  return packed;
}

at::Tensor prepare(const at::Tensor& any_weight) {
  const at::Tensor weight = channels_last(any_weight);
  return pack(weight.size(0), weight.numel() / weight.size(0),
              [&](int64_t panel, float* to) { pack_forward_panel(weight, panel, to); });
}

at::Tensor pack_backward(const at::Tensor& weight, std::span<const int64_t> taps) {
  return pack(weight.size(1), std::ssize(taps) * weight.size(0),
              [&](int64_t panel, float* to) { pack_backward_panel(weight, taps, panel, to); });
}

struct Rows {
  const float* data;
  int64_t stride;
};

Product times_packed(Rows rows, int64_t count, const at::Tensor& packed, int64_t columns, float* c) {
  return {.rows = count,
          .columns = columns,
          .depth = packed.size(1),
          .a = rows.data,
          .a_row_stride = rows.stride,
          .b = packed.const_data_ptr<float>(),
          .b_panel_stride = packed.size(1) * kLine,
          .c = c,
          .c_stride = columns};
}

bool is_pointwise(const Window& window, const Images& source) {
  return window.taps() == 1 && window.down.stride == 1 && window.across.stride == 1 &&
         window.down.origin == 0 && window.across.origin == 0 && window.down.positions == source.height &&
         window.across.positions == source.width;
}

/// Gives a block's patches as rows.
class Patches {
 public:
  /// Pixels serve where they lie if they `may_stay`: rows a large power of two apart crowd a few cache sets.
  Patches(const Images& source, const Window& window, int64_t most_rows, bool may_stay)
      : source_(source), window_(window) {
    if (!may_stay || !is_pointwise(window, source))
      copies_.emplace(most_rows, window.taps() * source.channels);
  }

  Rows of(int64_t first, int64_t count) const {
    if (!copies_) return {source_.data + (first * source_.channels), source_.channels};
    const Scratch& copies = *copies_;
    at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      kernels::gather_patches(source_, window_, first + begin, end - begin, copies.row(begin),
                              copies.stride());
    });
    return {copies.row(0), copies.stride()};
  }

 private:
  Images source_;
  Window window_;
  std::optional<Scratch> copies_;
};

void sweep(const Images& source, const Window& window, const at::Tensor& packed, const Images& destination,
           bool adds, const Finish& finish) {
  const int64_t columns = destination.channels;
  const bool scatters = window.down.step > 1 || window.across.step > 1;
  const Partition partition(source.count * window.positions_in_image(),
                            rows_in_block(packed.size(1), columns), kRowBlock);
  partition.share([&](int64_t first_part, int64_t end_part) {
    const Patches patches(source, window, partition.largest_block(), source.channels % 512 != 0);
    const Scratch results(scatters ? partition.largest_block() : 0, columns, columns);
    partition.for_each_block(first_part, end_part, [&](int64_t part, int64_t first, int64_t count) {
      Product product = times_packed(patches.of(first, count), count, packed, columns,
                                     scatters ? results.row(0) : destination.data + (first * columns));
      product.adds = adds && !scatters;
      multiply_shared(product, {source_ahead(source, window, first, count),
                                destination_ahead(destination, window, first, count)});
      if (scatters) kernels::scatter_pixels(results.row(0), columns, window, first, count, destination, adds);
      if (finish) finish(part, first, count);
    });
  });
}

void forward(const ConvShape& shape, const at::Tensor& input, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  sweep(images_of(input), forward_window(shape, input.sizes()), prepared, images_of(output), false, finish);
}

void sweep_backward(const ConvBackward& task, const at::Tensor& weight, const at::Tensor& gradient) {
  const std::vector<BackwardSweep> sweeps = backward_sweeps(task.shape, task.input.sizes());
  if (!task.adds && std::ranges::any_of(sweeps, [](const BackwardSweep& one) { return one.taps.empty(); }))
    task.input_gradient.zero_();
  for (const auto& [window, taps] : sweeps) {
    if (!taps.empty())
      sweep(images_of(gradient), window, pack_backward(weight, taps), images_of(task.input_gradient),
            task.adds, {});
  }
}

/// One pass over the output's gradient. It finds the weight's gradient if that is needed, and a 1x1
/// convolution's input gradient if `turned` is defined.
at::Tensor pass_over_gradient(const ConvBackward& task, const at::Tensor& turned) {
  const Images input = images_of(task.input);
  const Window window = forward_window(task.shape, task.input.sizes());
  const int64_t outs = task.shape.out_channels;
  const int64_t depth = window.taps() * input.channels;
  const int64_t pixels = input.count * window.positions_in_image();
  const bool sums = task.needs_weight_gradient;
  // A part needs enough pixels to pay for adding up its sums, and all those sums must stay small.
  const Partition partition(pixels, rows_in_block(depth, outs), kRowBlock,
                            sums ? std::min(pixels / 1024, (int64_t{2} << 20) / (outs * depth)) : pixels);
  const at::Tensor by_part = at::empty(
      {sums ? partition.parts() : 0, outs, window.down.taps, window.across.taps, input.channels}, at::kFloat);

  partition.share([&](int64_t first_part, int64_t end_part) {
    const Scratch gradient(partition.largest_block(), outs, outs % 128 == 0 ? spread_stride(outs) : outs);
    const Patches patches(input, window, sums ? partition.largest_block() : 0,
                          input.channels % kLine == 0 && input.channels % 64 != 0);
    int64_t started = -1;
    partition.for_each_block(first_part, end_part, [&](int64_t part, int64_t first, int64_t count) {
      at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
        task.output_gradient.copy(first + begin, end - begin, gradient.row(begin), gradient.stride());
      });
      if (turned.defined()) {
        Product product = times_packed({gradient.row(0), gradient.stride()}, count, turned, input.channels,
                                       task.input_gradient.data_ptr<float>() + (first * input.channels));
        product.adds = task.adds;
        multiply_shared(product, {source_ahead(input, window, first, count),
                                  destination_ahead(images_of(task.input_gradient), window, first, count)});
      }
      if (!sums) return;
      const Rows rows = patches.of(first, count);
      multiply_shared({.rows = outs,
                       .columns = depth,
                       .depth = count,
                       .a = gradient.row(0),
                       .a_row_stride = 1,
                       .a_depth_stride = gradient.stride(),
                       .b = rows.data,
                       .b_stride = rows.stride,
                       .c = by_part.data_ptr<float>() + (part * outs * depth),
                       .c_stride = depth,
                       .adds = std::exchange(started, part) == part},
                      task.output_gradient.sources(first + count, count));
    });
  });
  return sums ? sum_of_parts(by_part).permute({0, 3, 1, 2}) : at::Tensor();
}

at::Tensor backward(const ConvBackward& task) {
  if (!task.input_gradient.defined()) return pass_over_gradient(task, {});
  const at::Tensor weight = channels_last(task.weight);
  if (is_pointwise(forward_window(task.shape, task.input.sizes()), images_of(task.input)))
    return pass_over_gradient(task, pack_backward(weight, std::array<int64_t, 1>{0}));
  sweep_backward(task, weight, task.output_gradient.whole());
  return task.needs_weight_gradient ? pass_over_gradient(task, {}) : at::Tensor();
}

}  // namespace direct
}  // namespace

const ConvAlgorithm kDirect = {direct::prepare, direct::forward, direct::backward};

}  // namespace dtengine::tuned
