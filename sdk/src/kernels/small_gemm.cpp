#include "kernels/small_gemm.h"

#include <algorithm>
#include <array>
#include <bit>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/small_gemm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kChannelMultiple>;
using Vector = hn::Vec<Floats>;

constexpr size_t kLanes = hn::MaxLanes(Floats());
/// A block of sums fills the registers but for one row of b and one value of a.
constexpr size_t kMostVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr size_t rows_for(size_t vectors) {
  return vectors == kMostVectors ? 6 : 8;
}
/// So that the part of b in use stays in the first-level cache while the rows of a go by.
constexpr size_t kMostDepth = 128;

/// kRows x kVectors sums, held in registers over the whole depth.
template <size_t kRows, size_t kVectors>
HWY_INLINE void multiply_block(const Product& p, const float* a, float* c) {
  std::array<std::array<Vector, kVectors>, kRows> sums;
  for (size_t r = 0; r < kRows; ++r) {
    for (size_t v = 0; v < kVectors; ++v) {
      sums[r][v] =
          p.accumulate ? hn::LoadU(Floats(), c + (r * p.c_stride) + (v * kLanes)) : hn::Zero(Floats());
    }
  }
  const float* b = p.b;
  for (size_t k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
    HWY_UNROLL(8)
    for (size_t r = 0; r < kRows; ++r) {
      const Vector factor = hn::Set(Floats(), a[r * p.a_row_stride]);
      HWY_UNROLL(4)
      for (size_t v = 0; v < kVectors; ++v)
        sums[r][v] = hn::MulAdd(factor, hn::LoadU(Floats(), b + (v * kLanes)), sums[r][v]);
    }
  }
  for (size_t r = 0; r < kRows; ++r) {
    for (size_t v = 0; v < kVectors; ++v)
      hn::StoreU(sums[r][v], Floats(), c + (r * p.c_stride) + (v * kLanes));
  }
}

/// All rows from `row` on, in blocks of kRows and then of fewer.
template <size_t kRows, size_t kVectors>
HWY_NOINLINE void multiply_rows(const Product p, size_t row) {
  for (; row + kRows <= p.rows; row += kRows) {
    multiply_block<kRows, kVectors>(p, p.a + (row * p.a_row_stride), p.c + (row * p.c_stride));
  }
  if constexpr (kRows > 1) {
    if (row < p.rows) multiply_rows<std::bit_floor(kRows - 1), kVectors>(p, row);
  }
}

/// All columns from `column` on, in panels of kVectors and then of fewer.
template <size_t kVectors>
void multiply_columns(const Product& whole, size_t column) {
  for (; column + (kVectors * kLanes) <= whole.columns; column += kVectors * kLanes) {
    for (size_t k = 0; k < whole.depth; k += kMostDepth) {
      Product panel = whole;
      panel.depth = std::min(kMostDepth, whole.depth - k);
      panel.a += k * whole.a_depth_stride;
      panel.b += (k * whole.b_stride) + column;
      panel.c += column;
      panel.accumulate = whole.accumulate || k > 0;
      multiply_rows<rows_for(kVectors), kVectors>(panel, 0);
    }
  }
  if constexpr (kVectors > 1) multiply_columns<kVectors - 1>(whole, column);
}

void multiply(const Product& product) {
  multiply_columns<kMostVectors>(product, 0);
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(multiply);

void multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply)(product);
}

}  // namespace dtengine::kernels
#endif
