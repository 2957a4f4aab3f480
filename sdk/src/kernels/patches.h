// Moves pixels between images and the rows of a matrix, which makes a convolution a matrix product.
#pragma once

#include "kernels/window.h"

namespace dtengine::kernels {

/// Gives each of `count` positions from `first` on a row of [taps, channels], with zeros outside the source.
void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, float* rows,
                    int64_t row_stride);

/// Writes or adds a row of channels to each position's pixel.
void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds);

}  // namespace dtengine::kernels
