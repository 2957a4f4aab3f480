// The transforms of Winograd's F(4x4, 3x3), with interpolation points 0, 2/3, -2/3, 3/2, -3/2 and infinity.
// They give half the rounding error of the usual points, which have 1 and 2.
//
// A 4x4 tile y of a 3x3 convolution, from the 6x6 tile d of its input and the kernel g, is
//
//   y = A' [(G g G') . (B' d B)] A          (' is a transpose and . an elementwise product)
//
// which takes 36 multiplications in place of 144. Summed over input channels, the elementwise product
// becomes one GEMM for each of the 36 positions. The input's gradient is the same convolution of the output's
// gradient dy, with the kernels turned half a turn. And the gradient of those turned kernels comes from the
// same 6x6 tiles of dy, with the 4x4 tiles x of the input:
//
//   G' [(A x A') . (B' dy B)] G
//
// Channels are innermost everywhere, and there are at least kLine of them. Planes are float32 also for
// bfloat16 images, since rounding them to that would make the error of the result several times as large.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "kernels/winograd_tiles.h"

namespace dtengine::kernels {

/// One matrix for each position.
struct Planes {
  static Planes spaced(float* data, int64_t row_stride, int64_t plane_stride) {
    Planes planes{.row_stride = row_stride};
    for (int position = 0; position < kTilePositions; ++position)
      planes.at[position] = data + (position * plane_stride);
    return planes;
  }

  /// Without each plane's first rows.
  Planes after(const std::array<int64_t, kTilePositions>& rows) const {
    Planes rest = *this;
    for (int position = 0; position < kTilePositions; ++position)
      rest.at[position] += rows[position] * row_stride;
    return rest;
  }
  Planes after(int64_t rows) const {
    Planes rest = *this;
    for (float*& plane : rest.at) plane += rows * row_stride;
    return rest;
  }

  std::array<float*, kTilePositions> at{};
  int64_t row_stride = 0;
};

/// Each moves `count` tiles from `first` on between the images and the planes. A plane has a row for each
/// tile that uses its position.
/// B' d B, with a border of zeros.
void transform_bordered_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// A x A'
void transform_bare_tiles(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// A' m A
void restore_output(const Images& images, int64_t first, int64_t count, const Planes& planes);
/// The same, added to what the images hold.
void add_restored_output(const Images& images, int64_t first, int64_t count, const Planes& planes);

/// Each moves one kernel, [3, 3, channels], to or from row 0 of the planes.
/// G g G'
void transform_kernel(const float* kernel, int64_t channels, const Planes& planes);
/// G' m G, turned half a turn.
void restore_kernel_gradient(const Planes& planes, int64_t channels, float* kernel);

/// products = bordered * (G g G'), at each position.
struct FewTiles {
  static constexpr int64_t kColumns = 2 * kLine;
  static constexpr int64_t kTerms = 16;  ///< The inputs whose kernels are transformed at a time.
  /// Between positions' transformed kernels: an odd number of cache lines, so that they use all sets.
  static constexpr int64_t kKernelStride = (kTerms * kColumns) + kLine;

  std::array<int64_t, kTilePositions> tiles{};  ///< How many use each position.
  int64_t ins = 0;
  int64_t terms_in_run = 0;  ///< The GEMM's, whose bits the products then have.
  Planes bordered;
  const float* weights = nullptr;  ///< Panels of [taps, ins] rows, which are not transformed.
  Planes products;

  /// The floats that a thread needs for transformed kernels and for sums.
  int64_t room() const {
    return (kTilePositions * kKernelStride) + (std::reduce(tiles.begin(), tiles.end()) * kColumns);
  }
};

/// Computes kColumns of the products.
void multiply_few_tiles(const FewTiles& task, int64_t first_column, float* room);

}  // namespace dtengine::kernels
