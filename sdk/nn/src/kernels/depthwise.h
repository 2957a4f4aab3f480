// Convolution in narrow groups, down to one channel in each, with vectors across the output's channels. Rows
// count on through the images.
#pragma once

#include "kernels/window.h"

namespace dtengine::kernels {

/// A ring of some of the images' rows in float32, each between margins of zeros.
struct PaddedRows {
  float* data = nullptr;  ///< The first pixel of the first slot.
  int64_t height = 0;     ///< Of an image.
  int64_t slots = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;

  float* row(int64_t index) const { return data + (index % slots * row_stride); }
};

/// Positions are taken seven or eight at a time: maps of 224-pixel images are multiples of seven, and most
/// others of eight. The margins must serve this many, and hold kLine more values on the right.
constexpr int64_t padded_positions(int64_t positions) {
  return std::min((positions + 6) / 7 * 7, (positions + 7) / 8 * 8);
}

/// [taps, inputs of a group, all outputs], with room for kLine more values in each row.
struct GroupKernels {
  float* data = nullptr;
  int64_t stride = 0;
  int64_t group_inputs = 1;
  int64_t group_outputs = 1;
};

/// For `rows` of positions from `first_row` on, writes or adds the sum over taps of source times kernel.
void convolve_depthwise(const PaddedRows& source, const Window& window, const GroupKernels& kernels,
                        int64_t first_row, int64_t rows, const Images& destination, bool adds);

/// Adds to `sums` the sum over those positions of source times the pixel of `gradient`, which has `channels`.
void sum_depthwise_products(const PaddedRows& source, const Window& window, const PaddedRows& gradient,
                            int64_t channels, int64_t first_row, int64_t rows, const GroupKernels& sums);

}  // namespace dtengine::kernels
