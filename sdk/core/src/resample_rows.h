// The two passes of a separable resize of 8-bit pixels, in fixed point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dtengine::kernels {

inline constexpr int kWeightBits = 14;
/// How far past the pixels that it needs `resample_across` may read and write.
inline constexpr size_t kRowSlack = 64;

/// Output i is the sum over k < count of weights[i * count + k] * input[first[i] + k]. `count` is even.
struct Taps {
  std::vector<int> first;
  std::vector<int16_t> weights;
  int count = 0;

  /// The same for four RGB outputs at a time, if `prepare_across` has found that they can be done so.
  std::vector<uint8_t> shuffles;
  std::vector<int32_t> weight_pairs;
};

/// Optional, and it changes no result.
void prepare_across(int channels, Taps& taps);

/// One row. It reads all `count` taps of every output, even those that weigh nothing.
void resample_across(const uint8_t* input, int channels, const Taps& taps, uint8_t* output);

/// One row of `bytes`, from the rows that start at `input` and are `stride` apart. `count` is even.
void resample_down(const uint8_t* input, size_t stride, const int16_t* weights, int count, uint8_t* output,
                   size_t bytes);

}  // namespace dtengine::kernels
