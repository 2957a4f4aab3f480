// The two passes of a separable resize of 8-bit pixels, in fixed point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dtengine::kernels {

inline constexpr int kWeightBits = 14;
/// How far past the pixels that it needs `resample_across` may read and write.
inline constexpr size_t kRowSlack = 16;

/// Output i is the sum over k < count of weights[i * count + k] * input[first[i] + k]. `count` is even.
struct Taps {
  std::vector<int> first;
  std::vector<int16_t> weights;
  int count = 0;
};

/// One row. It reads all `count` taps of every output, even those that weigh nothing.
void resample_across(const uint8_t* input, int channels, const Taps& taps, uint8_t* output);

/// One row of `bytes`, from the rows that start at `input` and are `stride` apart.
void resample_down(const uint8_t* input, size_t stride, const int16_t* weights, int count, uint8_t* output,
                   size_t bytes);

}  // namespace dtengine::kernels
