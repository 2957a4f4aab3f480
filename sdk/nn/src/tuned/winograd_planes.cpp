// Rounding to int16 is relative to a whole row or column. So each input channel's kernels are divided by
// their norm, and its inputs take that norm as their gain: a faint channel with large weights keeps its
// digits.
#include "tuned/winograd_planes.h"

#include <atomic>
#include <optional>

#include "kernels/im2col.h"
#include "kernels/prefetch.h"
#include "kernels/quantize.h"
#include "layers/tensor_traits.h"
#include "tuned/gemm_operands.h"

namespace dtengine::tuned::winograd {
namespace {

using kernels::Gemm;
using kernels::quantized_cells;

Planes planes_of(const at::Tensor& transformed) {
  return Planes::spaced(transformed.data_ptr<float>(), kLine, transformed.size(1));
}

/// Kernels in int16 have one more plane for these.
float* gains_of(const at::Tensor& transformed) {
  return transformed.data_ptr<float>() + (kTilePositions * transformed.size(1));
}

int64_t panel_rows(int64_t depth, Factors factors) {
  return factors == Factors::kInt16 ? quantized_cells(depth) : depth;
}

/// From a panel of [taps, depth] rows, which it overwrites, by way of `exact`.
void transform_to_int16(float* taps, int64_t depth, const float* gains, const Planes& exact,
                        const Planes& to) {
  for (int64_t k = 0; k < depth; ++k) {
    const float factor = 1 / gains[k];
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      for (float& value : std::span(taps + (((tap * depth) + k) * kLine), kLine)) value *= factor;
    }
  }
  kernels::transform_kernel(taps, depth * kLine, exact);
  for (int64_t position = 0; position < kTilePositions; ++position)
    kernels::quantize_columns({exact.at[position], depth, kLine, kLine}, to.at[position], kLine);
}

/// A packed [depth, columns] matrix at each position, from the panels of [taps, depth] rows that
/// pack(first column, columns, panel) gives. measure(first, count, norms) gives the gains along the depth.
template <class PackPanel, class Measure>
at::Tensor transform_panels(int64_t depth, int64_t columns, Factors factors, const PackPanel& pack,
                            const Measure& measure) {
  const bool quantizes = factors == Factors::kInt16;
  const int64_t panels = at::divup(columns, kLine);
  const int64_t rows = panel_rows(depth, factors);
  at::Tensor transformed =
      at::empty({kTilePositions + (quantizes ? 1 : 0), spread_stride(panels * rows * kLine)}, at::kFloat);
  if (quantizes) {
    at::parallel_for(0, depth, 64, [&](int64_t begin, int64_t end) {
      measure(begin, end - begin, gains_of(transformed) + begin);
    });
  }
  at::parallel_for(0, panels, 1, [&](int64_t begin, int64_t end) {
    const Scratch taps(kTaps, depth * kLine, depth * kLine);
    const PlaneBuffer exact(quantizes ? depth : 0, kLine);
    for (int64_t panel = begin; panel < end; ++panel) {
      const Planes to = planes_of(transformed).after(panel * rows);
      pack(panel * kLine, std::min(kLine, columns - (panel * kLine)), taps.row(0));
      if (quantizes) {
        transform_to_int16(taps.row(0), depth, gains_of(transformed), exact.planes, to);
      } else {
        kernels::transform_kernel(taps.row(0), depth * kLine, to);
      }
    }
  });
  return transformed;
}

/// Rounds one thread's factors to int16, each just before its product.
class Quantizer {
 public:
  Quantizer(const BlockProducts& block, int64_t most_tiles)
      : rows_(block.transformed_kernels != nullptr ? most_tiles : 0, quantized_cells(block.ins),
              at::divup(quantized_cells(block.ins), kLine) * kLine),
        left_columns_(block.sums != nullptr ? quantized_cells(most_tiles) : 0, block.ins),
        right_columns_(block.sums != nullptr ? quantized_cells(most_tiles) : 0, block.outs) {}

  /// For a product whose b is transformed kernels, which are in int16 already.
  Gemm by_kernels(Gemm p, const float* gains) const {
    kernels::quantize_rows({p.a, p.rows, p.depth, p.a_row_stride}, gains, rows_.row(0), rows_.stride());
    p.a = rows_.row(0);
    p.a_row_stride = rows_.stride();
    p.depth = p.scales_at = quantized_cells(p.depth) - 1;
    return p;
  }

  /// For a product whose a is a transpose.
  Gemm over_tiles(Gemm p) const {
    const Scratch& a = left_columns_;
    const Scratch& b = right_columns_;
    kernels::quantize_columns({p.a, p.depth, p.rows, p.a_depth_stride}, a.row(0), a.stride());
    kernels::quantize_columns({p.b, p.depth, p.columns, p.b_stride}, b.row(0), b.stride());
    p.a = a.row(0);
    p.a_depth_stride = a.stride();
    p.b = b.row(0);
    p.b_stride = b.stride();
    p.depth = p.scales_at = quantized_cells(p.depth) - 1;
    return p;
  }

 private:
  Scratch rows_;
  Scratch left_columns_;
  Scratch right_columns_;
};

Gemm sum_over_tiles(const BlockProducts& block, int64_t position) {
  const Planes& bordered = block.bordered->planes;
  return {.rows = block.ins,
          .columns = block.outs,
          .depth = block.tiles[position],
          .a = bordered.at[position],
          .a_row_stride = 1,
          .a_depth_stride = bordered.row_stride,
          .b = block.bare->at[position],
          .b_stride = block.bare->row_stride,
          .c = block.sums->at[position],
          .c_stride = block.sums->row_stride,
          .adds = block.adds_to_sums};
}

Gemm product_by_kernels(const BlockProducts& block, int64_t position, const Planes& kernels,
                        const Planes& result) {
  const Planes& bordered = block.bordered->planes;
  return {.rows = block.tiles[position],
          .columns = block.outs,
          .depth = block.ins,
          .a = bordered.at[position],
          .a_row_stride = bordered.row_stride,
          .b = kernels.at[position],
          .b_panel_stride = panel_rows(block.ins, block.factors) * kLine,
          .c = result.at[position],
          .c_stride = result.row_stride};
}

void prefetch_position(const BlockProducts& block, int64_t position) {
  kernels::Prefetcher& ahead = kernels::Prefetcher::of_this_thread();
  ahead.start_block();
  for (const Planes* planes : {&block.bordered->planes, block.bare}) {
    if (planes != nullptr) ahead.expect(planes->at[position], 0, block.tiles[position] * planes->row_stride);
  }
}

void multiply_positions(const BlockProducts& block, int64_t begin, int64_t end, const Planes& result) {
  std::optional<Quantizer> quantizer;
  if (block.factors == Factors::kInt16) quantizer.emplace(block, std::ranges::max(block.tiles));
  const at::Tensor* const transformed = block.transformed_kernels;
  const Planes kernels = transformed != nullptr ? planes_of(*transformed) : Planes();
  const float* const gains = quantizer && transformed != nullptr ? gains_of(*transformed) : nullptr;
  const bool prefetches = is_wide(block.ins, block.outs);
  for (int64_t position = begin; position < end; ++position) {
    if (prefetches && position + 1 < end) prefetch_position(block, position + 1);
    if (block.sums != nullptr) {
      const Gemm sum = sum_over_tiles(block, position);
      kernels::multiply(quantizer ? quantizer->over_tiles(sum) : sum);
    }
    if (transformed != nullptr) {
      const Gemm product = product_by_kernels(block, position, kernels, result);
      kernels::multiply(quantizer ? quantizer->by_kernels(product, gains) : product);
    }
  }
}

}  // namespace

at::Tensor transform_kernels(const at::Tensor& any_weight, Factors factors) {
  const at::Tensor weight = channels_last(any_weight);
  const auto* const values = weight.const_data_ptr<float>();
  const int64_t outs = weight.size(0);
  const int64_t ins = weight.size(1);
  const int64_t depth = kTaps * ins;
  return transform_panels(
      ins, outs, factors,
      [&](int64_t first, int64_t columns, float* to) {
        kernels::transpose_rows(values + (first * depth), depth, columns, depth, Element::kFloat, to);
      },
      [&](int64_t first, int64_t count, float* norms) {
        kernels::column_norms({values + first, outs * kTaps, count, ins}, norms);
      });
}

at::Tensor transform_turned(const at::Tensor& any_weight, Factors factors) {
  const at::Tensor weight = channels_last(any_weight);
  const auto* const values = weight.const_data_ptr<float>();
  const int64_t outs = weight.size(0);
  const int64_t ins = weight.size(1);
  return transform_panels(
      outs, ins, factors,
      [&](int64_t first, int64_t columns, float* to) {
        for (int64_t tap = 0; tap < kTaps; ++tap)
          pack_panel({values + ((kTaps - 1 - tap) * ins) + first, kTaps * ins}, outs, columns,
                     to + (tap * outs * kLine));
      },
      [&](int64_t first, int64_t count, float* norms) {
        kernels::row_norms({values + (first * kTaps * ins), count, kTaps * ins, kTaps * ins}, norms);
      });
}

Planes multiply_planes(const BlockProducts& block) {
  Planes result =
      block.bare != nullptr ? *block.bare : Planes{.row_stride = PlaneBuffer::row_stride_for(block.outs)};
  std::atomic<int64_t> spare_planes = 0;
  at::parallel_for(0, kTilePositions, 1, [&](int64_t begin, int64_t end) {
    if (block.bare == nullptr) {
      result.at[begin] = block.bordered->spare_plane(spare_planes++);
      for (int64_t i = begin + 1; i < end; ++i) result.at[i] = block.bordered->planes.at[i - 1];
    }
    multiply_positions(block, begin, end, result);
  });
  return result;
}

}  // namespace dtengine::tuned::winograd
