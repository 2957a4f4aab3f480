#include "kernels/channel_passes.h"

#include <algorithm>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/channel_passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// Calls body(io, i, c) for each vector, where i indexes the data and c the per-channel arrays.
template <class Body>
HWY_INLINE void for_each_value(int64_t count, int64_t period, const Body& body) {
  for (int64_t start = 0; start < count; start += period)
    for_each_vector(std::min(period, count - start),
                    [&](auto io, int64_t c) HWY_ATTR { body(io, start + c, c); });
}

/// The clamp passes no gradient where it was at a bound.
HWY_INLINE Vector through_clamp(const ChannelAffine& affine, Vector y, Vector dy) {
  const auto at_bound =
      hn::Or(hn::Le(y, hn::Set(Floats(), affine.lowest)), hn::Ge(y, hn::Set(Floats(), affine.highest)));
  return hn::IfThenZeroElse(at_bound, dy);
}

void sum_deviations(const float* x, int64_t count, int64_t period, const float* pivot, ChannelTotals totals) {
  for_each_value(count, period, [=](auto io, int64_t i, int64_t c) HWY_ATTR {
    const Vector deviation = hn::Sub(io.load(x + i), io.load(pivot + c));
    io.store(hn::Add(deviation, io.load(totals.first + c)), totals.first + c);
    io.store(hn::MulAdd(deviation, deviation, io.load(totals.second + c)), totals.second + c);
  });
}

void normalize(const ChannelAffine& affine, const float* x, const float* residual, int64_t count, float* y) {
  for_each_value(count, affine.period, [=](auto io, int64_t i, int64_t c) HWY_ATTR {
    const Vector centred = hn::Sub(io.load(x + i), io.load(affine.mean + c));
    Vector value = hn::MulAdd(centred, io.load(affine.scale + c), io.load(affine.bias + c));
    if (residual != nullptr) value = hn::Add(value, io.load(residual + i));
    // Not Min and Max, which may drop a NaN and so hide a run that has diverged.
    const Vector lowest = hn::Set(Floats(), affine.lowest);
    const Vector highest = hn::Set(Floats(), affine.highest);
    value = hn::IfThenElse(hn::Lt(value, lowest), lowest, value);
    io.store(hn::IfThenElse(hn::Gt(value, highest), highest, value), y + i);
  });
}

void sum_gradients(const ChannelAffine& affine, const float* x, const float* dy, const float* y,
                   int64_t count, float* dresidual, ChannelTotals totals) {
  for_each_value(count, affine.period, [=](auto io, int64_t i, int64_t c) HWY_ATTR {
    const Vector centred = hn::Sub(io.load(x + i), io.load(affine.mean + c));
    const Vector output = y != nullptr
                              ? io.load(y + i)
                              : hn::MulAdd(centred, io.load(affine.scale + c), io.load(affine.bias + c));
    const Vector g = through_clamp(affine, output, io.load(dy + i));
    if (dresidual != nullptr) io.store(g, dresidual + i);
    io.store(hn::Add(g, io.load(totals.first + c)), totals.first + c);
    io.store(hn::MulAdd(g, centred, io.load(totals.second + c)), totals.second + c);
  });
}

void input_gradient(const ChannelAffine& affine, const float* x, const float* dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, float* dx) {
  if (x == nullptr) {
    return for_each_value(count, affine.period, [=](auto io, int64_t i, int64_t c) HWY_ATTR {
      io.store(hn::Mul(io.load(dy + i), io.load(affine.scale + c)), dx + i);
    });
  }
  for_each_value(count, affine.period, [=](auto io, int64_t i, int64_t c) HWY_ATTR {
    const Vector centred = hn::Sub(io.load(x + i), io.load(affine.mean + c));
    const Vector scale = io.load(affine.scale + c);
    Vector g = io.load(dy + i);
    if (!dy_is_before_clamp)
      g = through_clamp(affine, hn::MulAdd(centred, scale, io.load(affine.bias + c)), g);
    io.store(hn::Mul(hn::NegMulAdd(centred, io.load(slope + c), hn::Sub(g, io.load(offset + c))), scale),
             dx + i);
  });
}

const char* instruction_set() {
  return hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(sum_deviations);
HWY_EXPORT(normalize);
HWY_EXPORT(sum_gradients);
HWY_EXPORT(input_gradient);
HWY_EXPORT(instruction_set);

void sum_deviations(const float* x, int64_t count, int64_t period, const float* pivot, ChannelTotals totals) {
  HWY_DYNAMIC_DISPATCH(sum_deviations)(x, count, period, pivot, totals);
}

void normalize(const ChannelAffine& affine, const float* x, const float* residual, int64_t count, float* y) {
  HWY_DYNAMIC_DISPATCH(normalize)(affine, x, residual, count, y);
}

void sum_gradients(const ChannelAffine& affine, const float* x, const float* dy, const float* y,
                   int64_t count, float* dresidual, ChannelTotals totals) {
  HWY_DYNAMIC_DISPATCH(sum_gradients)(affine, x, dy, y, count, dresidual, totals);
}

void input_gradient(const ChannelAffine& affine, const float* x, const float* dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, float* dx) {
  HWY_DYNAMIC_DISPATCH(input_gradient)(affine, x, dy, dy_is_before_clamp, offset, slope, count, dx);
}

const char* instruction_set() {
  return HWY_DYNAMIC_DISPATCH(instruction_set)();
}

}  // namespace dtengine::kernels
#endif
