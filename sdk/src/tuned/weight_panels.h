// A channels-last weight, [out, taps, in] in memory, as the packed factor of kernels/gemm.h.
//
// Each writes one panel of kLine columns, with zeros past the last channel.
#pragma once

#include <span>

#include "tuned/workspace.h"

namespace dtengine::tuned {

/// Rows are [taps, in], and columns are outputs.
inline void pack_forward_panel(const at::Tensor& weight, int64_t panel, float* to) {
  const int64_t depth = weight.numel() / weight.size(0);
  const int64_t columns = std::min(kLine, weight.size(0) - (panel * kLine));
  const float* from = weight.const_data_ptr<float>() + (panel * kLine * depth);
  if (columns < kLine) std::fill_n(to, depth * kLine, 0.0F);
  for (int64_t first = 0; first < depth; first += 4 * kLine) {
    const int64_t end = std::min(first + (4 * kLine), depth);
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t k = first; k < end; ++k) to[(k * kLine) + n] = from[(n * depth) + k];
    }
  }
}

/// Rows are [the given taps, out], and columns are inputs.
inline void pack_backward_panel(const at::Tensor& weight, std::span<const int64_t> taps, int64_t panel,
                                float* to) {
  const int64_t outs = weight.size(0);
  const int64_t ins = weight.size(1);
  const int64_t depth = weight.numel() / outs;
  const int64_t columns = std::min(kLine, ins - (panel * kLine));
  for (const int64_t tap : taps) {
    const float* from = weight.const_data_ptr<float>() + (tap * ins) + (panel * kLine);
    for (int64_t out = 0; out < outs; ++out, to += kLine) {
      if (columns == kLine) {
        std::memcpy(to, from + (out * depth), kLine * sizeof(float));
      } else {
        std::fill(std::copy_n(from + (out * depth), columns, to), to + kLine, 0.0F);
      }
    }
  }
}

}  // namespace dtengine::tuned
