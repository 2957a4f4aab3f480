// The four passes over channels-last data that make up batch norm + residual + activation.
//
// Each works on one thread, on `count` consecutive values. Arrays of per-channel numbers have `period`
// entries, a multiple of the channel count, and value i uses entry i mod period: repeating the channels
// keeps vectors full when there are few of them. All Values of a call have one element.
#pragma once

#include "kernels/images.h"

namespace dtengine::kernels {

struct Nonlinearity {
  enum class Curve : uint8_t { kClamp, kHardSwish, kSilu, kGelu, kScaledClamp } curve = Curve::kClamp;
  float lowest = 0;  ///< Of a clamp.
  float highest = 0;
  float gain = 1;  ///< A scaled clamp is clamp(x) * gain + shift.
  float shift = 0;
};

/// One layer's function: y = activation((x - mean) * scale + bias + residual).
struct ChannelAffine {
  int64_t period = 0;
  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* bias = nullptr;
  Nonlinearity activation;
};

/// Two running totals with `period` entries each.
struct ChannelTotals {
  float* first = nullptr;
  float* second = nullptr;
};

/// The gradients of a scaled clamp's two numbers.
struct ScalingGradients {
  double gain = 0;
  double shift = 0;
};

/// Copies the first period of x to `pivot`. Adds (x - pivot) to the first total and its square to the second.
void sum_deviations(Values x, int64_t count, int64_t period, float* pivot, ChannelTotals totals);

/// Computes y. `residual` may be null. A NaN stays a NaN. Here and below, the result is a reference since its
/// copy on the stack would wait for every store of the call before, which may be for one pixel.
void normalize(const ChannelAffine& affine, Values x, Values residual, int64_t count, const Values& y);

/// With g the gradient before the activation, adds g to the first total and g * (x - mean) to the second, and
/// stores g unless that is null. A clamp's gradient can be told from the output `y`. If that is null, the
/// activation's input is worked out again from x, which costs less than reading it. It must be null for a
/// scaled clamp, which is the only activation whose result is not zero.
ScalingGradients sum_gradients(const ChannelAffine& affine, Values x, Values dy, Values y, int64_t count,
                               Values g, ChannelTotals totals);

/// dx = (g - offset - (x - mean) * slope) * scale, where g is `dy` if `dy_is_before_clamp`. The activation
/// must be a clamp, scaled or not. If x is null, dx = dy * scale.
void input_gradient(const ChannelAffine& affine, Values x, Values dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, const Values& dx);

/// The name of the instruction set that these passes run with.
const char* instruction_set();

}  // namespace dtengine::kernels
