#pragma once

#include <cstdint>

#include "kernels/channel_passes.h"

namespace dtengine::kernels {

/// The rows that are computed together, in registers. A product is fastest on a multiple of it.
inline constexpr int64_t kRowBlock = 6;

/// What is applied to each tile of c once it is complete, while it is in the first-level cache.
struct GemmEnding {
  const ChannelAffine* function = nullptr;  ///< Null for none.
  Values residual;                          ///< Null, or laid out as c is.
  int64_t first_channel = 0;                ///< The function's channel for the first column.
};

/// c = a * b, or c += a * b.
///
/// `a` has a stride in both directions, so it can be a transpose. `b` is in panels of kLine columns: b(k, n)
/// is at k * b_stride + n / kLine * b_panel_stride + n % kLine, and the last panel is read whole. An ordinary
/// matrix has its panels side by side. Weights are packed, with each panel in one piece.
struct Gemm {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const float* a = nullptr;
  int64_t a_row_stride = 0;
  int64_t a_depth_stride = 1;
  const float* b = nullptr;
  int64_t b_stride = kLine;
  int64_t b_panel_stride = kLine;
  Values c;  ///< In bfloat16, each sum is rounded once.
  int64_t c_stride = 0;
  bool adds = false;
  /// With bfloat16, each cell of `a` and `b` is a pair of neighbours along the depth, and `depth` counts
  /// pairs.
  Element factors = Element::kFloat;
  /// If it is positive, the cells are pairs of int16 from kernels/quantize.h, and those at this depth are the
  /// scales of the rows and the columns. `c` is then float32.
  int64_t scales_at = 0;
  GemmEnding ending;

  Gemm adding(bool does) const {
    Gemm product = *this;
    product.adds = does;
    return product;
  }

  Gemm with_rows(int64_t first, int64_t count) const {
    Gemm part = *this;
    part.rows = count;
    part.a += first * a_row_stride;
    part.c = c + (first * c_stride);
    part.ending.residual = ending.residual + (first * c_stride);
    return part;
  }

  /// `first` is a multiple of kLine.
  Gemm with_columns(int64_t first, int64_t count) const {
    Gemm part = *this;
    part.columns = count;
    part.b += first / kLine * b_panel_stride;
    part.c = c + first;
    part.ending.residual = ending.residual + first;
    part.ending.first_channel += first;
    return part;
  }
};

/// On one thread, and without copying either factor, which a BLAS would. The order in which a sum's terms are
/// added depends on the depth alone, so rows and columns can be shared among threads in any way.
void multiply(const Gemm& product);

/// A sum in float32 is taken in runs of this many terms, and the runs' sums are added in order.
int64_t terms_in_run(int64_t depth);

}  // namespace dtengine::kernels
