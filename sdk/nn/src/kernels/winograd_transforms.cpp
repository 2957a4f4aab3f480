#include "kernels/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

template <size_t kSize>
using Line = std::array<Vector, kSize>;

/// factor * x + y
HWY_INLINE Vector mix(double factor, Vector x, Vector y) {
  return hn::MulAdd(hn::Set(Floats(), static_cast<float>(factor)), x, y);
}

HWY_INLINE Vector times(double factor, Vector x) {
  return hn::Mul(hn::Set(Floats(), static_cast<float>(factor)), x);
}

/// The two positive points. Their product is 1.
constexpr double kP = 2.0 / 3;
constexpr double kQ = 3.0 / 2;
/// One over the product of each point's distances to the other finite points.
constexpr double kWeightOfP = 1 / (2 * kP * kP * ((kP * kP) - (kQ * kQ)));
constexpr double kWeightOfQ = 1 / (2 * kQ * kQ * ((kQ * kQ) - (kP * kP)));

// Each of these is one of the matrices, applied to a column. The points come in opposite pairs, so rows do
// too, and share their even and odd halves.

HWY_INLINE Line<6> b_transposed(const Line<6>& d) {
  const Vector even_p = mix(-kQ * kQ, d[2], d[4]);
  const Vector odd_p = mix(-kQ * kQ, d[1], d[3]);
  const Vector even_q = mix(-kP * kP, d[2], d[4]);
  const Vector odd_q = mix(-kP * kP, d[1], d[3]);
  constexpr double kSquares = (kP * kP) + (kQ * kQ);
  return {mix(-kSquares, d[2], d[0] + d[4]), mix(kP, odd_p, even_p),
          mix(-kP, odd_p, even_p),           mix(kQ, odd_q, even_q),
          mix(-kQ, odd_q, even_q),           mix(-kSquares, d[3], d[1] + d[5])};
}

HWY_INLINE Line<6> a_itself(const Line<4>& y) {
  const Vector even_p = mix(kP * kP, y[2], y[0]);
  const Vector odd_p = mix(kP * kP, y[3], y[1]);
  const Vector even_q = mix(kQ * kQ, y[2], y[0]);
  const Vector odd_q = mix(kQ * kQ, y[3], y[1]);
  return {
      y[0], mix(kP, odd_p, even_p), mix(-kP, odd_p, even_p), mix(kQ, odd_q, even_q), mix(-kQ, odd_q, even_q),
      y[3]};
}

HWY_INLINE Line<4> a_transposed(const Line<6>& m) {
  const Vector even_p = m[1] + m[2];
  const Vector odd_p = m[1] - m[2];
  const Vector even_q = m[3] + m[4];
  const Vector odd_q = m[3] - m[4];
  return {m[0] + even_p + even_q, mix(kQ, odd_q, times(kP, odd_p)),
          mix(kQ * kQ, even_q, times(kP * kP, even_p)),
          mix(kQ * kQ * kQ, odd_q, mix(kP * kP * kP, odd_p, m[5]))};
}

HWY_INLINE Line<6> g_itself(const Line<3>& g) {
  const Vector even_p = mix(kWeightOfP * kP * kP, g[2], times(kWeightOfP, g[0]));
  const Vector even_q = mix(kWeightOfQ * kQ * kQ, g[2], times(kWeightOfQ, g[0]));
  return {g[0],
          mix(kWeightOfP * kP, g[1], even_p),
          mix(-kWeightOfP * kP, g[1], even_p),
          mix(kWeightOfQ * kQ, g[1], even_q),
          mix(-kWeightOfQ * kQ, g[1], even_q),
          g[2]};
}

HWY_INLINE Line<3> g_transposed(const Line<6>& m) {
  const Vector even_p = m[1] + m[2];
  const Vector even_q = m[3] + m[4];
  return {mix(kWeightOfP, even_p, mix(kWeightOfQ, even_q, m[0])),
          mix(kWeightOfP * kP, m[1] - m[2], times(kWeightOfQ * kQ, m[3] - m[4])),
          mix(kWeightOfP * kP * kP, even_p, mix(kWeightOfQ * kQ * kQ, even_q, m[5]))};
}

/// Applies `kMatrix` down the columns and then along the rows of a square, for every channel. `from(i)` and
/// `to(i)` give the channels of its i-th cell, row by row.
template <size_t kIn, size_t kOut, Line<kOut> (*kMatrix)(const Line<kIn>&), bool kAdds = false, class From,
          class To>
HWY_INLINE void transform_square(int64_t channels, const From& from, const To& to) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    // The last vector may overlap the one before it.
    const int64_t c = std::min(next, channels - kLanes);
    std::array<Line<kIn>, kOut> half_done;
    HWY_UNROLL(6)
    for (size_t x = 0; x < kIn; ++x) {
      Line<kIn> column;
      for (size_t y = 0; y < kIn; ++y) column[y] = WholeVector::load(from((y * kIn) + x) + c);
      const Line<kOut> result = kMatrix(column);
      for (size_t y = 0; y < kOut; ++y) half_done[y][x] = result[y];
    }
    HWY_UNROLL(6)
    for (size_t y = 0; y < kOut; ++y) {
      Line<kOut> result = kMatrix(half_done[y]);
      for (size_t x = 0; x < kOut; ++x) {
        auto* const cell = to((y * kOut) + x) + c;
        if constexpr (kAdds)
          result[x] = WholeVector::load(cell) + hn::IfThenZeroElse(hn::FirstN(Floats(), next - c), result[x]);
        WholeVector::store(result[x], cell);
      }
    }
  }
}

/// Gives each tile its row of the planes. The positions that a tile does not use share a spare row.
class PlaneRows {
 public:
  PlaneRows(const TileGrid& grid, const Planes& planes, int64_t channels)
      : grid_(grid), next_(planes), spare_(channels) {}

  HWY_INLINE void take(int64_t row, int64_t column, std::array<float*, kTilePositions>& rows) {
    rows = next_.at;
    for (float*& plane : next_.at) plane += next_.row_stride;
    const auto leave_out = [&](int first, int step) {
      for (int position = first; position < first + (kBorderedSide * step); position += step) {
        if (rows[position] != spare_.data())
          next_.at[position] = std::exchange(rows[position], spare_.data());
      }
    };
    for (const int edge : {0, kBorderedSide - 1}) {
      if (!grid_.down.uses(row, edge)) leave_out(edge * kBorderedSide, 1);
      if (!grid_.across.uses(column, edge)) leave_out(edge, kBorderedSide);
    }
  }

 private:
  TileGrid grid_;
  Planes next_;
  std::vector<float> spare_;
};

/// Calls visit(pixel, position) for each tile: two functions from a cell's number to its channels, in the
/// images and in the planes. Cells outside the image share a spare pixel of zeros.
template <int64_t kSide, class T, class Visit>
HWY_INLINE void for_each_tile_of(const ImagesAt<T*> images, const TileGrid& grid, int64_t first,
                                 int64_t count, const Planes& planes, const Visit& visit) {
  std::vector<T> spare(images.channels);
  const int64_t row_stride = images.channels * images.width;
  WindowCursor cursor(grid.window(kSide), first);
  PlaneRows plane_rows(grid, planes, images.channels);
  Prefetcher& ahead = Prefetcher::of_this_thread();
  for (int64_t tile = 0; tile < count; ++tile, cursor.advance()) {
    std::array<T*, kSide * kSide> pixels;
    if (cursor.is_within(images)) {
      T* const corner = images.pixel(cursor.image(), cursor.top(), cursor.left());
      for (int64_t y = 0; y < kSide; ++y) {
        for (int64_t x = 0; x < kSide; ++x)
          pixels[(y * kSide) + x] = corner + (y * row_stride) + (x * images.channels);
      }
    } else {
      T** next = pixels.data();
      cursor.for_each_tap(images, spare.data(), [&](T* pixel) { *next++ = pixel; });
    }
    std::array<float*, kTilePositions> rows;
    plane_rows.take(cursor.row(), cursor.column(), rows);
    ahead.step(100 * images.channels / kLanes);
    visit([&](int64_t cell) { return pixels[cell]; }, [&](int64_t cell) { return rows[cell]; });
  }
}

template <int64_t kSide, class Visit>
HWY_INLINE void for_each_tile(const Images& images, int64_t first, int64_t count, const Planes& planes,
                              const Visit& visit) {
  with_type(images.data.element, [&]<class T>() HWY_ATTR {
    for_each_tile_of<kSide, T>(images.as<T>(), TileGrid(images), first, count, planes, visit);
  });
}

void transform_bordered_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  for_each_tile<6>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<6, 6, b_transposed>(images.channels, pixel, position);
  });
}

void transform_bare_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  for_each_tile<4>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<4, 6, a_itself>(images.channels, pixel, position);
  });
}

void restore_output(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  for_each_tile<4>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<6, 4, a_transposed>(images.channels, position, pixel);
  });
}

void add_restored_output(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  for_each_tile<4>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<6, 4, a_transposed, true>(images.channels, position, pixel);
  });
}

void transform_kernel(const float* kernel, int64_t channels, const Planes& planes) {
  transform_square<3, 6, g_itself>(
      channels, [=](int64_t tap) { return kernel + (tap * channels); },
      [&](int64_t cell) { return planes.at[cell]; });
}

void restore_kernel_gradient(const Planes& planes, int64_t channels, float* kernel) {
  transform_square<6, 3, g_transposed>(
      channels, [&](int64_t cell) { return planes.at[cell]; },
      [=](int64_t tap) { return kernel + ((8 - tap) * channels); });
}

constexpr int64_t kFewColumns = FewTiles::kColumns;
/// The values of one tap or one position in one panel.
constexpr int64_t kFewInPanel = FewTiles::kTerms * kLine;

/// Adds to `totals`, which is [kTiles, columns], the products with `kernels`, which is [panels, terms,
/// kLine].
template <int64_t kTiles>
HWY_INLINE void add_few_terms(const float* tiles, int64_t stride, const float* kernels, float* totals) {
  for (int64_t first = 0; first < kFewColumns; first += 2 * kLanes) {
    const auto place = [&](int64_t i) { return totals + (i / 2 * kFewColumns) + first + (i % 2 * kLanes); };
    const auto start = [&](int64_t column) {
      return kernels + (column / kLine * kFewInPanel) + (column % kLine);
    };
    std::array<Vector, 2 * kTiles> sums;
    HWY_UNROLL(12)
    for (int64_t i = 0; i < 2 * kTiles; ++i) sums[i] = WholeVector::load(place(i));
    HWY_UNROLL(4)
    for (int64_t k = 0; k < FewTiles::kTerms; ++k) {
      const Vector left = WholeVector::load(start(first) + (k * kLine));
      const Vector right = WholeVector::load(start(first + kLanes) + (k * kLine));
      HWY_UNROLL(6)
      for (int64_t tile = 0; tile < kTiles; ++tile) {
        const Vector factor = hn::Set(Floats(), tiles[(tile * stride) + k]);
        sums[2 * tile] = hn::MulAdd(factor, left, sums[2 * tile]);
        sums[(2 * tile) + 1] = hn::MulAdd(factor, right, sums[(2 * tile) + 1]);
      }
    }
    HWY_UNROLL(12)
    for (int64_t i = 0; i < 2 * kTiles; ++i) WholeVector::store(sums[i], place(i));
  }
}

/// In blocks of kTiles, and then of fewer.
template <int64_t kTiles>
HWY_INLINE void add_few_products(const float* tiles, int64_t stride, int64_t count, const float* kernels,
                                 float* totals) {
  for (; count >= kTiles; count -= kTiles, tiles += kTiles * stride, totals += kTiles * kFewColumns)
    add_few_terms<kTiles>(tiles, stride, kernels, totals);
  if constexpr (kTiles > 1)
    add_few_products<(kTiles > 4 ? 4 : kTiles - 1)>(tiles, stride, count, kernels, totals);
}

/// Adds the terms from `k` on. `weights` is at the first of them in the first panel.
HWY_NOINLINE void add_terms_from(const FewTiles& task, int64_t k, const float* weights, float* kernels,
                                 float* sums) {
  const int64_t tap_stride = task.ins * kLine;
  for (int64_t panel = 0; panel < kFewColumns / kLine; ++panel) {
    transform_square<3, 6, g_itself>(
        kFewInPanel, [=](int64_t tap) { return weights + (((9 * panel) + tap) * tap_stride); },
        [=](int64_t cell) { return kernels + (cell * FewTiles::kKernelStride) + (panel * kFewInPanel); });
  }
  // After the last terms come the first of the next two panels.
  const int64_t next = k + FewTiles::kTerms < task.ins ? kFewInPanel : (18 * tap_stride) - (k * kLine);
  for (int position = 0; position < kTilePositions; ++position) {
    // Each position fetches half of one tap of one panel.
    const int64_t half = next + (position / 2 * tap_stride) + (position % 2 * kFewInPanel / 2);
    for (int64_t i = 0; i < kFewInPanel / 2; i += kLine) prefetch(weights, 4 * (half + i));
    add_few_products<6>(task.bordered.at[position] + k, task.bordered.row_stride, task.tiles[position],
                        kernels + (position * FewTiles::kKernelStride), sums);
    sums += task.tiles[position] * kFewColumns;
  }
}

void multiply_few_tiles(const FewTiles& task, int64_t first_column, float* room) {
  const float* const weights = task.weights + (first_column * 9 * task.ins);
  float* const sums = room + (kTilePositions * FewTiles::kKernelStride);
  for (int64_t run = 0; run < task.ins; run += task.terms_in_run) {
    std::fill(sums, room + task.room(), 0.0F);
    for (int64_t k = run; k < std::min(run + task.terms_in_run, task.ins); k += FewTiles::kTerms)
      add_terms_from(task, k, weights + (k * kLine), room, sums);
    const float* from = sums;
    for (int position = 0; position < kTilePositions; ++position) {
      for (int64_t tile = 0; tile < task.tiles[position]; ++tile, from += kFewColumns) {
        float* const to = task.products.at[position] + (tile * task.products.row_stride) + first_column;
        for (int64_t i = 0; i < kFewColumns; i += kLanes) {
          const Vector sum = WholeVector::load(from + i);
          WholeVector::store(run > 0 ? sum + WholeVector::load(to + i) : sum, to + i);
        }
      }
    }
  }
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(transform_bordered_tiles);
HWY_EXPORT(transform_bare_tiles);
HWY_EXPORT(restore_output);
HWY_EXPORT(add_restored_output);
HWY_EXPORT(transform_kernel);
HWY_EXPORT(restore_kernel_gradient);
HWY_EXPORT(multiply_few_tiles);

void transform_bordered_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_bordered_tiles)(images, first, count, planes);
}

void transform_bare_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_bare_tiles)(images, first, count, planes);
}

void restore_output(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(restore_output)(images, first, count, planes);
}

void add_restored_output(const Images& images, int64_t first, int64_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(add_restored_output)(images, first, count, planes);
}

void transform_kernel(const float* kernel, int64_t channels, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_kernel)(kernel, channels, planes);
}

void restore_kernel_gradient(const Planes& planes, int64_t channels, float* kernel) {
  HWY_DYNAMIC_DISPATCH(restore_kernel_gradient)(planes, channels, kernel);
}

void multiply_few_tiles(const FewTiles& task, int64_t first_column, float* room) {
  HWY_DYNAMIC_DISPATCH(multiply_few_tiles)(task, first_column, room);
}

}  // namespace dtengine::kernels
#endif
