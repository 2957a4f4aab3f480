// The four passes over channels-last float data that make up batch norm + residual + activation.
//
// Each works on one thread, on `count` consecutive values. Arrays of per-channel numbers have `period`
// entries, a multiple of the channel count, and value i uses entry i mod period: repeating the channels
// keeps vectors full when there are few of them.
#pragma once

#include <cstdint>

namespace dtengine::kernels {

/// One layer's function: y = clamp((x - mean) * scale + bias + residual, lowest, highest).
struct ChannelAffine {
  int64_t period = 0;
  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* bias = nullptr;
  float lowest = 0;
  float highest = 0;
};

/// Two running totals with `period` entries each.
struct ChannelTotals {
  float* first = nullptr;
  float* second = nullptr;
};

/// Adds (x - pivot) to the first total and its square to the second.
void sum_deviations(const float* x, int64_t count, int64_t period, const float* pivot, ChannelTotals totals);

/// Computes y. `residual` may be null. A NaN stays a NaN.
void normalize(const ChannelAffine& affine, const float* x, const float* residual, int64_t count, float* y);

/// With g the gradient before the clamp, adds g to the first total and g * (x - mean) to the second.
/// A layer with a residual passes its output `y` and gets g, the residual's gradient, in `dresidual`. Any
/// other passes null for both, and y is worked out again from x, which costs less than reading it.
void sum_gradients(const ChannelAffine& affine, const float* x, const float* dy, const float* y,
                   int64_t count, float* dresidual, ChannelTotals totals);

/// dx = (g - offset - (x - mean) * slope) * scale, where g is `dy` if `dy_is_before_clamp`.
/// If x is null, dx = dy * scale.
void input_gradient(const ChannelAffine& affine, const float* x, const float* dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, float* dx);

/// The name of the instruction set that these passes run with.
const char* instruction_set();

}  // namespace dtengine::kernels
