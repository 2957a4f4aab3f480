#include "kernels/winograd_transforms.h"

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/prefetch.h"
#include "kernels/small_gemm.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kChannelMultiple>;
using Vector = hn::Vec<Floats>;
template <size_t kSize>
using Line = std::array<Vector, kSize>;

/// factor * x + y
HWY_INLINE Vector mix(float factor, Vector x, Vector y) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, y);
}

HWY_INLINE Vector times(float factor, Vector x) {
  return hn::Mul(hn::Set(Floats(), factor), x);
}

// Each of these is one of the matrices, applied to a column. The points come in opposite pairs, so rows do
// too, and share their even and odd halves.

HWY_INLINE Line<6> b_transposed(const Line<6>& d) {
  const Vector even1 = mix(-4, d[2], d[4]);
  const Vector odd1 = mix(-4, d[1], d[3]);
  const Vector even2 = d[4] - d[2];
  const Vector odd2 = d[3] - d[1];
  return {mix(4, d[0], mix(-5, d[2], d[4])),
          even1 + odd1,
          even1 - odd1,
          mix(2, odd2, even2),
          mix(-2, odd2, even2),
          mix(4, d[1], mix(-5, d[3], d[5]))};
}

HWY_INLINE Line<6> a_itself(const Line<4>& y) {
  const Vector even1 = y[0] + y[2];
  const Vector odd1 = y[1] + y[3];
  const Vector even2 = mix(4, y[2], y[0]);
  const Vector odd2 = mix(4, y[3], y[1]);
  return {y[0], even1 + odd1, even1 - odd1, mix(2, odd2, even2), mix(-2, odd2, even2), y[3]};
}

HWY_INLINE Line<4> a_transposed(const Line<6>& m) {
  const Vector even1 = m[1] + m[2];
  const Vector odd1 = m[1] - m[2];
  const Vector even2 = m[3] + m[4];
  const Vector odd2 = m[3] - m[4];
  return {m[0] + even1 + even2, mix(2, odd2, odd1), mix(4, even2, even1), mix(8, odd2, odd1) + m[5]};
}

HWY_INLINE Line<6> g_itself(const Line<3>& g) {
  const Vector even1 = times(-1.0F / 6, g[0] + g[2]);
  const Vector even2 = times(1.0F / 24, mix(4, g[2], g[0]));
  return {times(0.25F, g[0]),          mix(-1.0F / 6, g[1], even1),  mix(1.0F / 6, g[1], even1),
          mix(1.0F / 12, g[1], even2), mix(-1.0F / 12, g[1], even2), g[2]};
}

HWY_INLINE Line<3> g_transposed(const Line<6>& m) {
  const Vector even1 = times(-1.0F / 6, m[1] + m[2]);
  const Vector even2 = m[3] + m[4];
  return {mix(0.25F, m[0], mix(1.0F / 24, even2, even1)),
          mix(1.0F / 12, m[3] - m[4], times(1.0F / 6, m[2] - m[1])), mix(1.0F / 6, even2, even1) + m[5]};
}

/// Applies `kMatrix` down the columns and then along the rows of a square, for every channel. `from(i)` and
/// `to(i)` give the channels of its i-th cell, row by row.
template <size_t kIn, size_t kOut, Line<kOut> (*kMatrix)(const Line<kIn>&), class From, class To>
HWY_INLINE void transform_square(size_t channels, const From& from, const To& to) {
  for (size_t c = 0; c < channels; c += hn::Lanes(Floats())) {
    std::array<Line<kIn>, kOut> half_done;
    HWY_UNROLL(6)
    for (size_t x = 0; x < kIn; ++x) {
      Line<kIn> column;
      for (size_t y = 0; y < kIn; ++y) column[y] = hn::LoadU(Floats(), from((y * kIn) + x) + c);
      const Line<kOut> result = kMatrix(column);
      for (size_t y = 0; y < kOut; ++y) half_done[y][x] = result[y];
    }
    HWY_UNROLL(6)
    for (size_t y = 0; y < kOut; ++y) {
      const Line<kOut> result = kMatrix(half_done[y]);
      for (size_t x = 0; x < kOut; ++x) hn::StoreU(result[x], Floats(), to((y * kOut) + x) + c);
    }
  }
}

/// Calls visit(pixel, position) for each tile: two functions from a cell's number to its channels, in the
/// images and in the planes. Cells outside the image share a spare pixel of zeros.
template <int kSide, class Visit>
HWY_INLINE void for_each_tile(const TiledImages& images, size_t first, size_t count, const Planes& planes,
                              const Visit& visit) {
  std::vector<float> spare(images.channels);
  constexpr int kBorder = (kSide - kTileSide) / 2;
  const auto channels = static_cast<ptrdiff_t>(images.channels);
  const ptrdiff_t row_stride = channels * images.width;

  for (size_t tile = first; tile < first + count; ++tile) {
    const size_t tile_row = tile / images.tiles_across();
    const int top = (static_cast<int>(tile_row % images.tiles_down()) * kTileSide) - kBorder;
    const int left = (static_cast<int>(tile % images.tiles_across()) * kTileSide) - kBorder;
    float* const image = images.data + (tile_row / images.tiles_down() * images.height * row_stride);

    std::array<float*, static_cast<size_t>(kSide) * kSide> pixels;
    for (int y = 0; y < kSide; ++y) {
      const bool row_is_inside = top + y >= 0 && top + y < images.height;
      for (int x = 0; x < kSide; ++x) {
        const bool is_inside = row_is_inside && left + x >= 0 && left + x < images.width;
        pixels[(y * kSide) + x] =
            is_inside ? image + ((top + y) * row_stride) + ((left + x) * channels) : spare.data();
      }
    }
    // A tile reads several rows a little at a time, which processors do not foresee. So each tile fetches
    // its share of the rows that the next row of tiles adds, which lie one after the other.
    const ptrdiff_t share = channels * kTileSide * kTileSide;
    const ptrdiff_t ahead =
        (std::min(top + kSide, images.height) * row_stride) + ((left + kBorder) / kTileSide * share);
    for (ptrdiff_t i = ahead; i < ahead + share; i += kChannelMultiple) prefetch(image, i);

    const Planes row = planes.from_row(tile - first);
    visit([&](size_t cell) { return pixels[cell]; }, [row](size_t cell) { return row.plane(cell); });
  }
}

void transform_input(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  for_each_tile<6>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<6, 6, b_transposed>(images.channels, pixel, position);
  });
}

void transform_output_gradient(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  for_each_tile<4>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<4, 6, a_itself>(images.channels, pixel, position);
  });
}

void restore_output(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  for_each_tile<4>(images, first, count, planes, [&](auto pixel, auto position) HWY_ATTR {
    transform_square<6, 4, a_transposed>(images.channels, position, pixel);
  });
}

void transform_kernel(const float* kernel, size_t channels, bool turned, const Planes& planes) {
  transform_square<3, 6, g_itself>(
      channels, [=](size_t tap) { return kernel + ((turned ? 8 - tap : tap) * channels); },
      [planes](size_t cell) { return planes.plane(cell); });
}

void restore_kernel_gradient(const Planes& planes, size_t channels, float* kernel) {
  transform_square<6, 3, g_transposed>(
      channels, [planes](size_t cell) { return planes.plane(cell); },
      [=](size_t tap) { return kernel + (tap * channels); });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_output_gradient);
HWY_EXPORT(restore_output);
HWY_EXPORT(transform_kernel);
HWY_EXPORT(restore_kernel_gradient);

void transform_input(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_input)(images, first, count, planes);
}

void transform_output_gradient(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_output_gradient)(images, first, count, planes);
}

void restore_output(const TiledImages& images, size_t first, size_t count, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(restore_output)(images, first, count, planes);
}

void transform_kernel(const float* kernel, size_t channels, bool turned, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(transform_kernel)(kernel, channels, turned, planes);
}

void restore_kernel_gradient(const Planes& planes, size_t channels, float* kernel) {
  HWY_DYNAMIC_DISPATCH(restore_kernel_gradient)(planes, channels, kernel);
}

}  // namespace dtengine::kernels
#endif
