// Passes over rows of channels that reorder them, or weigh some of them, on one thread.
#pragma once

#include "kernels/images.h"

namespace dtengine::kernels {

/// Writes each row, as a matrix of [groups, channels / groups], transposed. Both sides have one element.
void shuffle_rows(Values from, int64_t rows, int64_t channels, int64_t groups, Values to);

/// `width` channels of each of `rows`, which are `stride` values apart. Other Values that a call takes have
/// the same element, and rows of `width` values.
struct Split {
  Values data;
  int64_t rows = 0;
  int64_t width = 0;
  int64_t stride = 0;
};

/// Adds the sums over the rows of split * other to `totals`, or those of the split alone if `other` is null.
void sum_split(const Split& split, Values other, float* totals);
/// y = split * factors + addend. The addend may be y, or null.
void weigh_split(const Split& split, const float* factors, Values addend, Values y);
/// Passes on `count` values of a gradient where a ReLU's output `y` is positive. `y` itself, as the gradient,
/// gives the ReLU. `to` may be either.
void rectify(Values y, Values gradient, int64_t count, Values to);
/// split = dy * factors + offsets
void spread_to_split(Values dy, const float* factors, const float* offsets, const Split& split);

}  // namespace dtengine::kernels
