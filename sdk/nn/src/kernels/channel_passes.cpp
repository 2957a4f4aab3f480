#include "kernels/channel_passes.h"

#include <algorithm>

#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/channel_passes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/activations-inl.h"
#include "kernels/vectors-inl.h"

// For a lambda that must be inlined, since the vectors that it captures would otherwise leave their
// registers.
#define DTENGINE_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// Calls body(io, c, each) for each vector of channels, on a few periods at a time, so that the body can keep
/// their numbers in registers. each(visit) calls visit(i) with the vector's place in each of those periods.
template <class Body>
HWY_INLINE void for_each_value(int64_t count, int64_t period, const Body& body) {
  constexpr int64_t kPeriods = 4;
  Prefetcher& ahead = Prefetcher::of_this_thread();
  int64_t start = 0;
  for (; start + (kPeriods * period) <= count; start += kPeriods * period) {
    ahead.step(4 * kPeriods * period / kLanes);
    for_each_vector(period, [&](auto io, int64_t c) DTENGINE_INLINED {
      body(io, c, [&](const auto& visit) DTENGINE_INLINED {
        HWY_UNROLL(4)
        for (int64_t p = 0; p < kPeriods; ++p) visit(start + (p * period) + c);
      });
    });
  }
  for (; start < count; start += period) {
    ahead.step(4 * period / kLanes);
    for_each_vector(std::min(period, count - start), [&](auto io, int64_t c) DTENGINE_INLINED {
      body(io, c, [&](const auto& visit) DTENGINE_INLINED { visit(start + c); });
    });
  }
}

/// One vector of channels of a ChannelAffine.
struct AffineVector {
  template <class Io>
  HWY_INLINE AffineVector(const ChannelAffine& affine, Io io, int64_t c)
      : mean(io.load(affine.mean + c)), scale(io.load(affine.scale + c)), bias(io.load(affine.bias + c)) {}

  Vector mean;
  Vector scale;
  Vector bias;
};

void sum_deviations(Values x, int64_t count, int64_t period, float* pivot, ChannelTotals totals) {
  with_type(x.element, [&]<class T>() HWY_ATTR {
    const T* const values = x.as<T>();
    for_each_vector(std::min(count, period),
                    [=](auto io, int64_t c) HWY_ATTR { io.store(io.load(values + c), pivot + c); });
    for_each_value(count, period, [=](auto io, int64_t c, auto each) DTENGINE_INLINED {
      const Vector centre = io.load(pivot + c);
      Vector first = io.load(totals.first + c);
      Vector second = io.load(totals.second + c);
      each([&](int64_t i) DTENGINE_INLINED {
        const Vector deviation = io.load(values + i) - centre;
        first = deviation + first;
        second = hn::MulAdd(deviation, deviation, second);
      });
      io.store(first, totals.first + c);
      io.store(second, totals.second + c);
    });
  });
}

template <class T, class Curve>
HWY_NOINLINE void normalize_with(const ChannelAffine affine, Curve curve, const T* x, const T* residual,
                                 int64_t count, T* y) {
  for_each_value(count, affine.period, [=](auto io, int64_t c, auto each) DTENGINE_INLINED {
    const AffineVector own(affine, io, c);
    each([&](int64_t i) DTENGINE_INLINED {
      Vector value = hn::MulAdd(io.load(x + i) - own.mean, own.scale, own.bias);
      if (residual != nullptr) value = value + io.load(residual + i);
      io.store(curve.of(value), y + i);
    });
  });
}

void normalize(const ChannelAffine& affine, Values x, Values residual, int64_t count, const Values& y) {
  with_type(x.element, [&]<class T>() HWY_ATTR {
    with_curve(affine.activation, [&](auto curve) HWY_ATTR {
      normalize_with<T>(affine, curve, x.as<T>(), residual.as<T>(), count, y.as<T>());
    });
  });
}

template <class T, class Curve>
HWY_NOINLINE ScalingGradients sum_gradients_with(const ChannelAffine affine, Curve curve, const T* x,
                                                 const T* dy, const T* y, int64_t count, T* stored,
                                                 ChannelTotals totals) {
  Vector of_gain = hn::Zero(Floats());
  Vector of_shift = of_gain;
  for_each_value(count, affine.period, [&](auto io, int64_t c, auto each) DTENGINE_INLINED {
    const AffineVector own(affine, io, c);
    Vector first = io.load(totals.first + c);
    Vector second = io.load(totals.second + c);
    each([&](int64_t i) DTENGINE_INLINED {
      const Vector centred = io.load(x + i) - own.mean;
      const Vector value = y != nullptr ? io.load(y + i) : hn::MulAdd(centred, own.scale, own.bias);
      const Vector given = io.load(dy + i);
      if constexpr (std::is_same_v<Curve, ScaledClamp>) {
        of_gain = hn::MulAdd(given, curve.clamp.of(value), of_gain);
        of_shift = of_shift + given;
      }
      const Vector g = curve.back(value, given);
      if (stored != nullptr) io.store(g, stored + i);
      first = g + first;
      second = hn::MulAdd(g, centred, second);
    });
    io.store(first, totals.first + c);
    io.store(second, totals.second + c);
  });
  return {.gain = hn::ReduceSum(Floats(), of_gain), .shift = hn::ReduceSum(Floats(), of_shift)};
}

ScalingGradients sum_gradients(const ChannelAffine& affine, Values x, Values dy, Values y, int64_t count,
                               Values g, ChannelTotals totals) {
  ScalingGradients gradients;
  with_type(x.element, [&]<class T>() HWY_ATTR {
    with_curve(affine.activation, [&](auto curve) HWY_ATTR {
      gradients =
          sum_gradients_with<T>(affine, curve, x.as<T>(), dy.as<T>(), y.as<T>(), count, g.as<T>(), totals);
    });
  });
  return gradients;
}

template <class T>
HWY_NOINLINE void input_gradient_with(const ChannelAffine affine, const T* x, const T* dy,
                                      bool dy_is_before_clamp, const float* offset, const float* slope,
                                      int64_t count, T* dx) {
  if (x == nullptr) {
    return for_each_value(count, affine.period, [=](auto io, int64_t c, auto each) DTENGINE_INLINED {
      const Vector scale = io.load(affine.scale + c);
      each([&](int64_t i) DTENGINE_INLINED { io.store(io.load(dy + i) * scale, dx + i); });
    });
  }
  const ScaledClamp clamp(affine.activation);
  for_each_value(count, affine.period, [=](auto io, int64_t c, auto each) DTENGINE_INLINED {
    const AffineVector own(affine, io, c);
    const Vector own_offset = io.load(offset + c);
    const Vector own_slope = io.load(slope + c);
    each([&](int64_t i) DTENGINE_INLINED {
      const Vector centred = io.load(x + i) - own.mean;
      Vector g = io.load(dy + i);
      if (!dy_is_before_clamp) g = clamp.back(hn::MulAdd(centred, own.scale, own.bias), g);
      io.store(hn::NegMulAdd(centred, own_slope, g - own_offset) * own.scale, dx + i);
    });
  });
}

void input_gradient(const ChannelAffine& affine, Values x, Values dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, const Values& dx) {
  with_type(dy.element, [&]<class T>() HWY_ATTR {
    input_gradient_with<T>(affine, x.as<T>(), dy.as<T>(), dy_is_before_clamp, offset, slope, count,
                           dx.as<T>());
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

void sum_deviations(Values x, int64_t count, int64_t period, float* pivot, ChannelTotals totals) {
  HWY_DYNAMIC_DISPATCH(sum_deviations)(x, count, period, pivot, totals);
}

void normalize(const ChannelAffine& affine, Values x, Values residual, int64_t count, const Values& y) {
  HWY_DYNAMIC_DISPATCH(normalize)(affine, x, residual, count, y);
}

ScalingGradients sum_gradients(const ChannelAffine& affine, Values x, Values dy, Values y, int64_t count,
                               Values g, ChannelTotals totals) {
  return HWY_DYNAMIC_DISPATCH(sum_gradients)(affine, x, dy, y, count, g, totals);
}

void input_gradient(const ChannelAffine& affine, Values x, Values dy, bool dy_is_before_clamp,
                    const float* offset, const float* slope, int64_t count, const Values& dx) {
  HWY_DYNAMIC_DISPATCH(input_gradient)(affine, x, dy, dy_is_before_clamp, offset, slope, count, dx);
}

const char* instruction_set() {
  return HWY_DYNAMIC_DISPATCH(instruction_set)();
}

}  // namespace dtengine::kernels
#endif
