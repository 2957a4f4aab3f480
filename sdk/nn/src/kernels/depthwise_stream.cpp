// One vector of channels at a time, a step's new rows go into the ring as float32, between columns of zeros.
// That leaves no border, element type or activation to the arithmetic.
#include "kernels/depthwise_stream.h"

#include <algorithm>
#include <array>
#include <bit>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise_stream.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/activations-inl.h"
#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// One vector of a step's channels.
struct Lanes {
  const DepthwiseStep& step;
  int64_t first;
  float* rows;

  float* row(int64_t y) const { return rows + ((y & (step.ring.slots - 1)) * step.ring.width * kLanes); }
};

/// A ChannelAffine for one vector of channels.
template <class Io, class Curve>
HWY_INLINE auto function_of(const ChannelAffine& affine, Io io, int64_t c, Curve curve) {
  return [=, mean = io.load(affine.mean + c), scale = io.load(affine.scale + c),
          bias = io.load(affine.bias + c)](Vector x)
             HWY_ATTR { return curve.of(hn::MulAdd(x - mean, scale, bias)); };
}

template <class T, class Io, class Function>
HWY_INLINE void fill_ring(const Lanes& lanes, Io io, const Function function) {
  const DepthwiseStep& step = lanes.step;
  const int64_t stride = step.source.stride;
  const int64_t margin = -step.window.across.origin;
  const int64_t columns = std::min(step.source_width, step.ring.width - margin);
  const T* from = step.source.data.as<T>() + lanes.first;
  for (int64_t y = step.first_new_row; y < step.end_row; ++y, from += step.source_width * stride) {
    float* const to = lanes.row(y) + (margin * kLanes);
    HWY_UNROLL(2)
    for (int64_t x = 0; x < columns; ++x)
      WholeVector::store(function(io.load(from + (x * stride))), to + (x * kLanes));
  }
}

template <class Io>
HWY_NOINLINE void read_source(const Lanes& lanes, Io io) {
  if (const ChannelAffine* before = lanes.step.before) {
    return with_curve(before->activation, [&](auto curve) HWY_ATTR {
      fill_ring<float>(lanes, io, function_of(*before, io, lanes.first, curve));
    });
  }
  with_type(lanes.step.source.data.element,
            [&]<class T>() HWY_ATTR { fill_ring<T>(lanes, io, [](Vector x) HWY_ATTR { return x; }); });
}

/// Adds a row of the kernel to a group of positions, which share each pixel that is loaded.
template <int64_t kTaps, int64_t kStride, size_t kGroup>
HWY_INLINE void add_row_of_taps(const float* pixels, const float* kernel, std::array<Vector, kGroup>& sums) {
  constexpr auto kPositions = static_cast<int64_t>(kGroup);
  std::array<Vector, kTaps> weights;
  for (int64_t tap = 0; tap < kTaps; ++tap) weights[tap] = WholeVector::load(kernel + (tap * kLanes));
  HWY_UNROLL(32)
  for (int64_t i = 0; i < ((kPositions - 1) * kStride) + kTaps; ++i) {
    const Vector pixel = WholeVector::load(pixels + (i * kLanes));
    HWY_UNROLL(8)
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const int64_t p = (i - tap) / kStride;
      if (i >= tap && (i - tap) % kStride == 0 && p < kPositions)
        sums[p] = hn::MulAdd(weights[tap], pixel, sums[p]);
    }
  }
}

/// Leaves the rows of results without gaps. A last group runs into the next row, which then overwrites it.
template <int64_t kTaps, int64_t kStride, int64_t kGroup>
HWY_NOINLINE void convolve_ring(const Lanes& lanes, const float* kernel, float* results) {
  const DepthwiseStep& step = lanes.step;
  const WindowAxis down = step.window.down;
  const int64_t positions = step.window.across.positions;
  const int64_t last_slot = step.ring.slots - 1;
  const int64_t row_size = step.ring.width * kLanes;
  for (int64_t row = step.first_row; row < step.first_row + step.rows; ++row, results += positions * kLanes) {
    const int64_t top = (row * down.stride) + down.origin;
    const int64_t end = std::min(top + down.taps, step.source_height);
    for (int64_t x = 0; x < positions; x += kGroup) {
      const float* const pixels = lanes.rows + (x * kStride * kLanes);
      std::array<Vector, kGroup> sums;
      for (Vector& sum : sums) sum = hn::Zero(Floats());
      HWY_UNROLL(1)
      for (int64_t y = std::max<int64_t>(top, 0); y < end; ++y)
        add_row_of_taps<kTaps, kStride>(pixels + ((y & last_slot) * row_size),
                                        kernel + ((y - top) * kTaps * kLanes), sums);
      for (int64_t p = 0; p < kGroup; ++p) WholeVector::store(sums[p], results + ((x + p) * kLanes));
    }
  }
}

template <int64_t kGroup>
auto kernel_for(const WindowAxis& across) {
  if (across.stride == 2)
    return across.taps == 3 ? &convolve_ring<3, 2, kGroup> : &convolve_ring<5, 2, kGroup>;
  if (across.taps == 7) return &convolve_ring<7, 1, kGroup>;
  return across.taps == 3 ? &convolve_ring<3, 1, kGroup> : &convolve_ring<5, 1, kGroup>;
}

template <class Io>
HWY_NOINLINE void write_results(const DepthwiseStep& step, Io io, int64_t c, const float* results) {
  const int64_t count = step.rows * step.window.across.positions;
  const int64_t stride = step.destination.stride;
  Vector sum = hn::Zero(Floats());
  with_type(step.destination.data.element, [&]<class T>() HWY_ATTR {
    with_curve(step.after.activation, [&](auto curve) HWY_ATTR {
      const auto function = function_of(step.after, io, c, curve);
      T* const to = step.destination.data.as<T>() + c;
      Vector total = hn::Zero(Floats());
      for (int64_t i = 0, n = count, apart = stride; i < n; ++i) {
        const Vector value = function(WholeVector::load(results + (i * kLanes)));
        total = total + value;
        io.store(value, to + (i * apart));
      }
      sum = total;
    });
  });
  if (step.sums != nullptr) io.store(sum + io.load(step.sums + c), step.sums + c);
}

void stream_depthwise(const DepthwiseStep& step) {
  const auto convolve =
      step.ring.group == 7 ? kernel_for<7>(step.window.across) : kernel_for<8>(step.window.across);
  float* const results = step.room;
  float* const rings = results + (step.ring.results * kLine);
  // If no row need be kept, all vectors use one ring, which stays in the first-level cache.
  const int64_t ring_size = step.is_whole_stream ? 0 : step.ring.slots * step.ring.width;
  HWY_ALIGN std::array<float, kMaxStreamedTaps * kLanes> kernel;
  for_each_vector(step.channels, [&](auto io, int64_t c) HWY_ATTR {
    for (int64_t tap = 0; tap < step.window.taps(); ++tap)
      WholeVector::store(io.load(step.kernel + (tap * step.kernel_stride) + c),
                         kernel.data() + (tap * kLanes));
    const Lanes lanes{step, c, rings + (c * ring_size)};
    read_source(lanes, io);
    convolve(lanes, kernel.data(), results);
    write_results(step, io, c, results);
  });
}

void apply_sigmoid(float* values, int64_t count, bool is_hard) {
  for_each_vector(count, [=](auto io, int64_t c) HWY_ATTR {
    const Vector x = io.load(values + c);
    // The exponential's bounds may drop a NaN.
    const Vector smooth = hn::IfThenElse(hn::IsNaN(x), x, Silu::sigmoid(x));
    io.store(is_hard ? Clamp{0, 6}.of(x + all(3)) * all(1.0F / 6) : smooth, values + c);
  });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(stream_depthwise);
HWY_EXPORT(apply_sigmoid);

bool can_stream(const Window& window) {
  const auto& [down, across] = window;
  const bool has_kernel = (across.stride <= 2 && (across.taps == 3 || across.taps == 5)) ||
                          (across.stride == 1 && across.taps == 7);
  return has_kernel && window.taps() <= kMaxStreamedTaps && across.spacing == 1 && down.spacing == 1 &&
         across.origin <= 0;
}

RowRing::RowRing(const Window& window, int64_t source_height, int64_t rows) {
  const auto& [down, across] = window;
  const auto padded_to = [&](int64_t size) { return (window.across.positions + size - 1) / size * size; };
  // Maps of 224-pixel images are multiples of seven, and most others of eight.
  group = padded_to(7) < padded_to(8) ? 7 : 8;
  width = ((padded_to(group) - 1) * across.stride) + across.taps;
  slots = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::min(((rows - 1) * down.stride) + down.taps, source_height)));
  results = rows * padded_to(group);
}

void stream_depthwise(const DepthwiseStep& step) {
  HWY_DYNAMIC_DISPATCH(stream_depthwise)(step);
}

void apply_sigmoid(float* values, int64_t count, bool is_hard) {
  HWY_DYNAMIC_DISPATCH(apply_sigmoid)(values, count, is_hard);
}

}  // namespace dtengine::kernels
#endif
