// Each activation and its derivative. Included once for each instruction set, after hwy/highway.h.
#if defined(DTENGINE_KERNELS_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef DTENGINE_KERNELS_ACTIVATIONS_INL_H
#undef DTENGINE_KERNELS_ACTIVATIONS_INL_H
#else
#define DTENGINE_KERNELS_ACTIVATIONS_INL_H
#endif

#include <numbers>

#include "kernels/channel_passes.h"
#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {

HWY_INLINE Vector all(float value) {
  return hn::Set(Floats(), value);
}

struct Clamp {
  float lowest;
  float highest;

  /// Not Min and Max, which may drop a NaN and so hide a run that has diverged.
  HWY_INLINE Vector of(Vector x) const {
    const Vector raised = hn::IfThenElse(hn::Lt(x, all(lowest)), all(lowest), x);
    return hn::IfThenElse(hn::Gt(raised, all(highest)), all(highest), raised);
  }
  /// `x` may be the output too.
  HWY_INLINE Vector back(Vector x, Vector dy) const {
    return hn::IfThenZeroElse(hn::Or(hn::Le(x, all(lowest)), hn::Ge(x, all(highest))), dy);
  }
};

struct ScaledClamp {
  Clamp clamp;
  float gain;
  float shift;

  HWY_INLINE explicit ScaledClamp(const Nonlinearity& activation)
      : clamp{activation.lowest, activation.highest}, gain(activation.gain), shift(activation.shift) {}

  HWY_INLINE Vector of(Vector x) const { return hn::MulAdd(clamp.of(x), all(gain), all(shift)); }
  HWY_INLINE Vector back(Vector x, Vector dy) const { return clamp.back(x, dy * all(gain)); }
};

struct HardSwish {
  static HWY_INLINE Vector of(Vector x) { return x * Clamp{0, 6}.of(x + all(3)) * all(1.0F / 6); }
  static HWY_INLINE Vector back(Vector x, Vector dy) {
    const Vector inside = dy * hn::MulAdd(x, all(1.0F / 3), all(0.5F));
    return hn::IfThenZeroElse(hn::Le(x, all(-3)), hn::IfThenElse(hn::Lt(x, all(3)), inside, dy));
  }
};

/// exp(kSign * x) as 2^n times a polynomial for the rest, which is a minimax fit within 1e-7. The argument is
/// held to bounds within which neither it nor what is made of it overflows or is subnormal, so it needs half
/// the steps of Highway's Exp.
template <int kSign>
struct BoundedExp {
  Vector power;
  Vector rest;

  HWY_INLINE explicit BoundedExp(Vector x) {
    // Adding it leaves the nearest integer in the lowest bits, with the bias of a float's exponent.
    constexpr float kRounder = 0x1.8p23F + 127;
    constexpr auto kOne = static_cast<float>(kSign);
    const Vector bounded = hn::Min(hn::Max(x, all(-40)), all(40));
    const Vector shifted = hn::MulAdd(bounded, all(kOne * std::numbers::log2e_v<float>), all(kRounder));
    const Vector left =
        hn::NegMulAdd(shifted - all(kRounder), all(kOne * std::numbers::ln2_v<float>), bounded);
    rest = all(kOne * 0.00829031318F);
    for (const float term : {0.0418979377F, kOne * 0.166676357F, 0.499991506F, kOne * 0.999999702F, 1.0F})
      rest = hn::MulAdd(rest, left, all(term));
    power = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  }
};

HWY_INLINE Vector bounded_exp(Vector x) {
  const BoundedExp<1> parts(x);
  return parts.power * parts.rest;
}

struct Silu {
  static HWY_INLINE Vector divisor(Vector x) {
    const BoundedExp<-1> parts(x);
    return hn::MulAdd(parts.power, parts.rest, all(1));
  }
  static HWY_INLINE Vector sigmoid(Vector x) { return all(1) / divisor(x); }
  static HWY_INLINE Vector of(Vector x) { return x / divisor(x); }
  static HWY_INLINE Vector back(Vector x, Vector dy) {
    const Vector s = sigmoid(x);
    return dy * s * hn::MulAdd(x, all(1) - s, all(1));
  }
};

/// x times the normal distribution function, by formula 26.2.17 of Abramowitz and Stegun, which is within
/// 1e-7.
struct Gelu {
  static HWY_INLINE Vector density(Vector x) {
    return bounded_exp(x * x * all(-0.5F)) *
           all(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
  }
  static HWY_INLINE Vector distribution(Vector x, Vector at_x) {
    const Vector t = all(1) / hn::MulAdd(hn::Abs(x), all(0.2316419F), all(1));
    Vector series = all(1.330274429F);
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
      series = hn::MulAdd(series, t, all(term));
    const Vector tail = at_x * series * t;
    return hn::IfThenElse(hn::Lt(x, all(0)), tail, all(1) - tail);
  }
  static HWY_INLINE Vector of(Vector x) { return x * distribution(x, density(x)); }
  static HWY_INLINE Vector back(Vector x, Vector dy) {
    const Vector at_x = density(x);
    return dy * hn::MulAdd(x, at_x, distribution(x, at_x));
  }
};

template <class Body>
HWY_INLINE void with_curve(const Nonlinearity& activation, const Body& body) {
  switch (activation.curve) {
    case Nonlinearity::Curve::kClamp:
      return body(Clamp{activation.lowest, activation.highest});
    case Nonlinearity::Curve::kHardSwish:
      return body(HardSwish());
    case Nonlinearity::Curve::kSilu:
      return body(Silu());
    case Nonlinearity::Curve::kGelu:
      return body(Gelu());
    case Nonlinearity::Curve::kScaledClamp:
      return body(ScaledClamp(activation));
  }
}

}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
