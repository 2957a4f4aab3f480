// Convolution as GEMMs, a block of pixels at a time. With p the rows of patches under the window,
// g the rows of the output's gradient and w the weights:
//
//   y = p w        dw = g' p        dx = (patches of g) (turned w)
//
// A 1x1 convolution's patches are its pixels, so its two gradients share one pass over g.
//
// `factors` is the element that the GEMM multiplies. Images of another are converted a block at a time.
#include <optional>

#include "kernels/gemm.h"
#include "kernels/im2col.h"
#include "layers/tensor_traits.h"
#include "tuned/convolution.h"
#include "tuned/sweeps.h"
#include "tuned/weight_panels.h"

namespace dtengine::tuned {

namespace {
namespace direct {

using kernels::Gemm;
using kernels::Images;
using kernels::kRowBlock;
using kernels::Window;

constexpr int64_t kValuesInCache = int64_t{64} * 1024;  // Half of a small second-level cache.
/// Every block reads all the weights. If those stay in cache, blocks are small enough for the next to join
/// them.
int64_t rows_in_block(int64_t depth, int64_t columns) {
  return depth * columns > kValuesInCache / 2
             ? 132
             : std::clamp<int64_t>(kValuesInCache / 4 / (depth + columns), 48, 240);
}

void multiply_shared(const Gemm& product, kernels::UpcomingPair upcoming) {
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

/// [panels, cells along the depth, kLine]
template <class PackPanel>
at::Tensor pack(int64_t columns, int64_t depth, Element factors, const PackPanel& pack_panel) {
  at::Tensor packed =
      at::empty({at::divup(columns, kLine), Scratch::cells_for(depth, factors), kLine}, at::kFloat);
  at::parallel_for(0, packed.size(0), at::divup(1024, depth), [&](int64_t begin, int64_t end) {
    std::vector<float> unpaired(factors == Element::kFloat ? 0 : depth * kLine);
    for (int64_t panel = begin; panel < end; ++panel) {
      float* const to = packed.data_ptr<float>() + (panel * packed.stride(0));
      pack_panel(panel, unpaired.empty() ? to : unpaired.data());
      if (!unpaired.empty()) kernels::pair_rows(unpaired.data(), kLine, depth, kLine, to, kLine);
    }
  });
  return packed;
}

template <Element kFactors>
at::Tensor prepare(const at::Tensor& any_weight) {
  const at::Tensor weight = channels_last(any_weight);
  return pack(weight.size(0), weight.numel() / weight.size(0), kFactors,
              [&](int64_t panel, float* to) { pack_forward_panel(weight, panel, to); });
}

at::Tensor pack_backward(const at::Tensor& weight, std::span<const int64_t> taps, Element factors) {
  return pack(weight.size(1), std::ssize(taps) * weight.size(0), factors,
              [&](int64_t panel, float* to) { pack_backward_panel(weight, taps, panel, to); });
}

struct Rows {
  Values data;
  int64_t stride;  ///< In values.
};

/// Multiplies a block's rows by packed weights, and leaves the result in the pixels at a window's positions.
class PixelProducts {
 public:
  PixelProducts(const at::Tensor& packed, const Window& window, const Images& destination, bool adds,
                int64_t most_rows)
      : packed_(packed),
        window_(window),
        destination_(destination),
        adds_(adds),
        scatters_(window.down.step > 1 || window.across.step > 1 ||
                  destination.data.element != Element::kFloat),
        results_(scatters_ ? most_rows : 0, destination.channels, destination.channels) {}

  void write(Rows rows, int64_t first, int64_t count, kernels::Upcoming source) const {
    const int64_t columns = destination_.channels;
    multiply_shared({.rows = count,
                     .columns = columns,
                     .depth = packed_.size(1),
                     .a = rows.data.as<float>(),
                     .a_row_stride = rows.stride / rows.data.in_cell(),
                     .b = packed_.const_data_ptr<float>(),
                     .b_panel_stride = packed_.size(1) * kLine,
                     .c = scatters_ ? results_.row(0) : destination_.data.as<float>() + (first * columns),
                     .c_stride = columns,
                     .adds = adds_ && !scatters_,
                     .factors = rows.data.element},
                    {source, destination_ahead(destination_, window_, first, count)});
    if (scatters_)
      kernels::scatter_pixels(results_.row(0), columns, window_, first, count, destination_, adds_);
  }

 private:
  const at::Tensor& packed_;
  Window window_;
  Images destination_;
  bool adds_;
  bool scatters_;
  Scratch results_;
};

/// Rows as a factor whose depth runs down them.
class RowsAlongDepth {
 public:
  RowsAlongDepth(int64_t most_rows, int64_t columns, Element factors)
      : columns_(columns), pairs_(factors == Element::kFloat ? 0 : at::divup(most_rows, 2), columns) {}

  /// In cells.
  Rows of(Rows rows, int64_t count) const {
    if (rows.data.element == Element::kFloat) return rows;
    at::parallel_for(0, at::divup(count, 2), 1, [&](int64_t begin, int64_t end) {
      kernels::pair_rows(rows.data + (2 * begin * rows.stride), rows.stride,
                         std::min(2 * end, count) - (2 * begin), columns_, pairs_.row(begin),
                         pairs_.stride());
    });
    return {pairs_.row(0), pairs_.stride()};
  }

 private:
  int64_t columns_;
  Scratch pairs_;
};

bool is_pointwise(const Window& window, const Images& source) {
  return window.taps() == 1 && window.down.stride == 1 && window.across.stride == 1 &&
         window.down.origin == 0 && window.across.origin == 0 && window.down.positions == source.height &&
         window.across.positions == source.width;
}

/// Gives a block's patches as rows.
class Patches {
 public:
  /// Pixels serve where they lie if they `may_stay`: rows a large power of two apart crowd a few cache sets.
  Patches(const Images& source, const Window& window, int64_t most_rows, Element factors, bool may_stay)
      : source_(source), window_(window) {
    const bool are_factors = source.data.element == factors && source.channels % source.data.in_cell() == 0;
    if (!may_stay || !are_factors || !is_pointwise(window, source))
      copies_.emplace(most_rows, window.taps() * source.channels, factors);
  }

  Rows of(int64_t first, int64_t count) const {
    if (!copies_) return {source_.data + (first * source_.channels), source_.channels};
    const Scratch& copies = *copies_;
    at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      kernels::gather_patches(source_, window_, first + begin, end - begin, copies.values(begin),
                              copies.stride_in_values());
    });
    return {copies.values(0), copies.stride_in_values()};
  }

 private:
  Images source_;
  Window window_;
  std::optional<Scratch> copies_;
};

void sweep(const Images& source, const Window& window, const at::Tensor& packed, Element factors,
           const Images& destination, bool adds, const Finish& finish) {
  const Partition partition(source.count * window.positions_in_image(),
                            rows_in_block(packed.size(1), destination.channels), kRowBlock);
  partition.share([&](int64_t first_part, int64_t end_part) {
    const Patches patches(source, window, partition.largest_block(), factors,
                          Scratch::cells_for(source.channels, factors) % 512 != 0);
    const PixelProducts products(packed, window, destination, adds, partition.largest_block());
    partition.for_each_block(first_part, end_part, [&](int64_t part, int64_t first, int64_t count) {
      products.write(patches.of(first, count), first, count, source_ahead(source, window, first, count));
      if (finish) finish(part, first, count);
    });
  });
}

template <Element kFactors>
void forward(const ConvShape& shape, const at::Tensor& input, const at::Tensor& prepared,
             const at::Tensor& output, const Finish& finish) {
  sweep(images_of(input), forward_window(shape, input.sizes()), prepared, kFactors, images_of(output), false,
        finish);
}

void sweep_backward(const ConvBackward& task, const at::Tensor& weight, const at::Tensor& gradient,
                    Element factors) {
  const std::vector<BackwardSweep> sweeps = backward_sweeps(task.shape, task.input.sizes());
  if (!task.adds && std::ranges::any_of(sweeps, [](const BackwardSweep& one) { return one.taps.empty(); }))
    task.input_gradient.zero_();
  for (const auto& [window, taps] : sweeps) {
    if (!taps.empty())
      sweep(images_of(gradient), window, pack_backward(weight, taps, factors), factors,
            images_of(task.input_gradient), task.adds, {});
  }
}

/// One pass over the output's gradient. It finds the weight's gradient if that is needed, and a 1x1
/// convolution's input gradient if `turned` is defined.
at::Tensor pass_over_gradient(const ConvBackward& task, const at::Tensor& turned, Element factors) {
  const Images input = images_of(task.input);
  const Window window = forward_window(task.shape, task.input.sizes());
  const int64_t outs = task.shape.out_channels;
  const int64_t depth = window.taps() * input.channels;
  const int64_t pixels = input.count * window.positions_in_image();
  const bool sums = task.needs_weight_gradient;
  // A part needs enough pixels to pay for adding up its sums, and all those sums must stay small.
  const Partition partition(pixels, rows_in_block(depth, outs) * Values(nullptr, factors).in_cell(),
                            kRowBlock,
                            sums ? std::min(pixels / 1024, (int64_t{2} << 20) / (outs * depth)) : pixels);
  const at::Tensor by_part = at::empty(
      {sums ? partition.parts() : 0, outs, window.down.taps, window.across.taps, input.channels}, at::kFloat);

  partition.share([&](int64_t first_part, int64_t end_part) {
    const int64_t most_rows = partition.largest_block();
    const int64_t cells = Scratch::cells_for(outs, factors);
    const Scratch gradient(most_rows, outs, cells % 128 == 0 ? spread_stride(cells) : cells, factors);
    const Rows g{gradient.values(0), gradient.stride_in_values()};
    const Patches patches(
        input, window, sums ? most_rows : 0, factors,
        factors != Element::kFloat || (input.channels % kLine == 0 && input.channels % 64 != 0));
    const RowsAlongDepth left(sums ? most_rows : 0, outs, factors);
    const RowsAlongDepth right(sums ? most_rows : 0, depth, factors);
    std::optional<PixelProducts> input_gradient;
    if (turned.defined())
      input_gradient.emplace(turned, window, images_of(task.input_gradient), task.adds, most_rows);
    int64_t started = -1;
    partition.for_each_block(first_part, end_part, [&](int64_t part, int64_t first, int64_t count) {
      at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
        task.output_gradient.copy(first + begin, end - begin, gradient.values(begin), g.stride);
      });
      if (input_gradient) input_gradient->write(g, first, count, source_ahead(input, window, first, count));
      if (!sums) return;
      const Rows a = left.of(g, count);
      const Rows b = right.of(patches.of(first, count), count);
      multiply_shared({.rows = outs,
                       .columns = depth,
                       .depth = Scratch::cells_for(count, factors),
                       .a = a.data.as<float>(),
                       .a_row_stride = 1,
                       .a_depth_stride = a.stride,
                       .b = b.data.as<float>(),
                       .b_stride = b.stride,
                       .c = by_part.data_ptr<float>() + (part * outs * depth),
                       .c_stride = depth,
                       .adds = std::exchange(started, part) == part,
                       .factors = factors},
                      task.output_gradient.sources(first + count, count));
    });
  });
  return sums ? sum_of_parts(by_part).permute({0, 3, 1, 2}) : at::Tensor();
}

template <Element kFactors>
at::Tensor backward(const ConvBackward& task) {
  if (!task.input_gradient.defined()) return pass_over_gradient(task, {}, kFactors);
  const at::Tensor weight = channels_last(task.weight);
  if (is_pointwise(forward_window(task.shape, task.input.sizes()), images_of(task.input)))
    return pass_over_gradient(task, pack_backward(weight, std::array<int64_t, 1>{0}, kFactors), kFactors);
  sweep_backward(task, weight, task.output_gradient.whole(), kFactors);
  return task.needs_weight_gradient ? pass_over_gradient(task, {}, kFactors) : at::Tensor();
}

template <Element kFactors>
constexpr ConvAlgorithm kAlgorithm = {&prepare<kFactors>, &forward<kFactors>, &backward<kFactors>};

}  // namespace direct
}  // namespace

const ConvAlgorithm kDirect = direct::kAlgorithm<Element::kFloat>;
const ConvAlgorithm kPaired = direct::kAlgorithm<Element::kBfloat16>;

}  // namespace dtengine::tuned
