// The transforms of Winograd's F(4x4, 3x3), with interpolation points 0, 2/3, -2/3, 3/2, -3/2 and infinity.
// They give half the rounding error of the usual points, which have 1 and 2.
//
// A 4x4 tile y of a 3x3 convolution, from the 6x6 tile d of its input and the kernel g, is
//
//   y = A' [(G g G') . (B' d B)] A          (' is a transpose and . an elementwise product)
//
// which takes 36 multiplications in place of 144. Summed over input channels, the elementwise product
// becomes one GEMM for each of the 36 positions. Transposing the formula gives the kernel's
// gradient from the same tiles:
//
//   dg = G' [(A dy A') . (B' d B)] G
//
// Channels are innermost everywhere, and there are at least kLine of them. Planes are float32 also for
// bfloat16 images, since rounding them to that would make the error of the result several times as large.
#pragma once

#include <cstdint>

#include "kernels/window.h"

namespace dtengine::kernels {

inline constexpr int kTileSide = 4;
inline constexpr int kTilePositions = 36;

/// One matrix for each position.
struct Planes {
  float* data = nullptr;
  int64_t row_stride = 0;
  int64_t plane_stride = 0;

  float* plane(int64_t position) const { return data + (position * plane_stride); }
  Planes from_row(int64_t row) const { return {data + (row * row_stride), row_stride, plane_stride}; }
};

/// Tiles are numbered by image, then row, then column.
constexpr int64_t tiles_along(int64_t pixels) {
  return (pixels + kTileSide - 1) / kTileSide;
}

/// The tiles as positions, each of which covers `side` pixels: kTileSide, or those and a border.
constexpr Window tile_window(int64_t height, int64_t width, int64_t side) {
  const auto axis = [&](int64_t pixels) {
    return WindowAxis{.positions = tiles_along(pixels),
                      .taps = side,
                      .stride = kTileSide,
                      .origin = (kTileSide - side) / 2};
  };
  return {axis(height), axis(width)};
}

/// Each moves `count` tiles from `first` on between the images and rows 0, 1, ... of the planes.
/// B' d B, with a border of zeros.
void transform_input(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// A dy A'
void transform_output_gradient(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// A' m A
void restore_output(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// The same, added to what the images hold.
void add_restored_output(const Images& images, int64_t first, int64_t count, const Planes& planes);

/// Each moves one kernel, [3, 3, channels], to or from row 0 of the planes.
/// G g G'
void transform_kernel(const float* kernel, int64_t channels, const Planes& planes);
/// G' m G
void restore_kernel_gradient(const Planes& planes, int64_t channels, float* kernel);

}  // namespace dtengine::kernels
