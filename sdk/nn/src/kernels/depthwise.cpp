// Padded rows leave no border and no element type to the arithmetic, where a run of neighbouring positions
// shares each pixel that is loaded. A run goes down the rows with a few channels at a time, so that the rows
// which the window overlaps are still in the first-level cache.
#include "kernels/depthwise.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "kernels/prefetch.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// Taps side by side in a row: the pixel under the first of them at the row's first position, and its
/// weights.
struct Strip {
  const float* pixels;
  float* weights;
};

/// A row of positions, and its first pixel in the destination or the gradient.
struct Row {
  std::span<const Strip> strips;
  void* pixels;
};

/// The outputs in one vector, which are whole groups or a part of one, and the first input of those groups.
struct Slice {
  int64_t input;
  int64_t output;
  int64_t lanes;
};

int64_t groups_in_vector(const GroupKernels& kernels) {
  return std::max<int64_t>(kLanes / std::max(kernels.group_inputs, kernels.group_outputs), 1);
}

std::vector<Slice> slices_of(const GroupKernels& kernels, int64_t channels) {
  const int64_t groups = groups_in_vector(kernels);
  const int64_t outputs = groups * kernels.group_outputs;
  std::vector<Slice> slices;
  slices.reserve((2 * channels / std::min(outputs, kLanes)) + 1);
  for (int64_t first = 0, input = 0; first < channels;
       first += outputs, input += groups * kernels.group_inputs) {
    const int64_t end = std::min(first + outputs, channels);
    for (int64_t c = first; c < end; c += kLanes) slices.push_back({input, c, std::min(kLanes, end - c)});
  }
  return slices;
}

struct Sweep {
  GroupKernels kernels;
  std::vector<Slice> slices;
  std::vector<Strip> strips;
  std::vector<Row> rows;
  int64_t positions = 0;  ///< In a row.
  int64_t between_pixels = 0;
  int64_t between_positions = 0;
  int64_t between_outputs = 0;
  Element element = Element::kFloat;  ///< Of the rows' pixels.
  bool adds = false;
};

/// Each of these three gives every lane the input of its group that has a given index.
struct OwnChannel {
  static constexpr int64_t kSlicesInCache = 4 * kLine / kLanes;

  explicit OwnChannel(const GroupKernels& /*kernels*/) {}
  static constexpr int64_t inputs() { return 1; }
  static HWY_INLINE Vector load(const float* pixel, int64_t /*index*/) { return WholeVector::load(pixel); }
};

struct OneGroup {
  static constexpr int64_t kSlicesInCache = kLine / kLanes;
  int64_t count;

  explicit OneGroup(const GroupKernels& kernels) : count(kernels.group_inputs) {}
  int64_t inputs() const { return count; }
  static HWY_INLINE Vector load(const float* pixel, int64_t index) { return hn::Set(Floats(), pixel[index]); }
};

struct SeveralGroups {
  using Integers = hn::RebindToSigned<Floats>;
  static constexpr int64_t kSlicesInCache = 2 * kLine / kLanes;
  int64_t count;
  hn::Vec<Integers> first_inputs;

  explicit SeveralGroups(const GroupKernels& kernels) : count(kernels.group_inputs) {
    std::array<int32_t, kLanes> firsts{};
    const auto outputs = static_cast<int32_t>(kernels.group_outputs);
    const int64_t lanes = groups_in_vector(kernels) * outputs;
    for (int32_t lane = 0; lane < lanes; ++lane) firsts[lane] = static_cast<int32_t>(lane / outputs * count);
    first_inputs = hn::LoadU(Integers(), firsts.data());
  }
  int64_t inputs() const { return count; }
  HWY_INLINE Vector load(const float* pixel, int64_t index) const {
    const auto lanes = hn::Add(first_inputs, hn::Set(Integers(), static_cast<int32_t>(index)));
    return hn::TableLookupLanes(WholeVector::load(pixel), hn::IndicesFromVec(Floats(), lanes));
  }
};

/// For the runs that end past the row, the vectors that end past the channels, and sums that are added.
HWY_NOINLINE void store_part(const Sweep& sweep, const float* sums, int64_t count, int64_t lanes, Values to) {
  const auto store = [&](auto io, auto* pixel) HWY_ATTR {
    const int64_t stride = sweep.between_outputs;
    const bool adds = sweep.adds;
    for (int64_t p = 0; p < count; ++p, pixel += stride) {
      const Vector sum = WholeVector::load(sums + (p * kLanes));
      io.store(adds ? sum + io.load(pixel) : sum, pixel);
    }
  };
  with_type(to.element, [&]<class T>() HWY_ATTR {
    lanes == kLanes ? store(WholeVector{}, to.as<T>())
                    : store(PartVector{static_cast<size_t>(lanes)}, to.as<T>());
  });
}

/// The arithmetic on strips of kTaps, for kRun positions at a time. Strips of one tap take any stride.
template <class Mix, int64_t kTaps, int64_t kStride, int64_t kRun>
struct Sliding {
  using Run = std::array<Vector, kRun>;

  /// Calls visit(row, the run's first position, slices).
  template <class Visit>
  static HWY_INLINE void for_each_run(const Sweep& sweep, const Visit& visit) {
    Prefetcher& ahead = Prefetcher::of_this_thread();
    for (std::span rest(sweep.slices); !rest.empty();) {
      const auto slices = rest.first(std::min<size_t>(rest.size(), Mix::kSlicesInCache));
      rest = rest.subspan(slices.size());
      for (int64_t x = 0; x < sweep.positions; x += kRun) {
        for (const Row& row : sweep.rows) {
          const int64_t products = std::ssize(row.strips) * kTaps * sweep.kernels.group_inputs;
          ahead.step(std::ssize(slices) * kRun * (4 + products) / 2);
          visit(row, x, slices);
        }
      }
    }
  }

  /// Calls visit(position in the run, tap, pixel) for each product.
  template <class Visit>
  static HWY_INLINE void for_each_product(const Mix& mix, const float* pixels, int64_t step, int64_t input,
                                          const Visit& visit) {
    HWY_UNROLL(32)
    for (int64_t i = 0; i < ((kRun - 1) * kStride) + kTaps; ++i, pixels += step) {
      // Hides the progression, or the compiler would keep each pixel's offset, in more registers than there
      // are.
      asm("" : "+r"(pixels));
      const Vector pixel = mix.load(pixels, input);
      HWY_UNROLL(8)
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        if (i >= tap && (i - tap) % kStride == 0 && (i - tap) / kStride < kRun)
          visit((i - tap) / kStride, tap, pixel);
      }
    }
  }

  static HWY_INLINE void store(const Sweep& sweep, const Run& sums, int64_t count, int64_t lanes, Values to) {
    if (count < kRun || lanes < kLanes || sweep.adds) {
      HWY_ALIGN std::array<float, kRun * kLanes> room;
      for (int64_t p = 0; p < kRun; ++p) WholeVector::store(sums[p], room.data() + (p * kLanes));
      return store_part(sweep, room.data(), std::min(count, kRun), lanes, to);
    }
    const int64_t stride = sweep.between_outputs;
    with_type(to.element, [&]<class T>() HWY_ATTR __attribute__((always_inline)) {
      for (int64_t p = 0; p < kRun; ++p) WholeVector::store(sums[p], to.as<T>() + (p * stride));
    });
  }

  static void convolve(const Sweep& sweep) {
    const Mix mix(sweep.kernels);
    const int64_t step = kTaps == 1 ? sweep.between_positions : sweep.between_pixels;
    const int64_t stride = sweep.kernels.stride;
    for_each_run(sweep, [&](const Row& row, int64_t x, std::span<const Slice> slices) HWY_ATTR {
      const int64_t start = x * sweep.between_positions;
      const Values to = Values(row.pixels, sweep.element) + (x * sweep.between_outputs);
      for (const Slice& slice : slices) {
        Run sums;
        for (Vector& sum : sums) sum = hn::Zero(Floats());
        for (const Strip& strip : row.strips) {
          HWY_UNROLL(1)  // GCC rejects this if the loop's condition calls a function.
          for (int64_t input = 0, inputs = mix.inputs(); input < inputs; ++input) {
            std::array<Vector, kTaps> weights;
            for (int64_t tap = 0; tap < kTaps; ++tap)
              weights[tap] =
                  WholeVector::load(strip.weights + (((tap * inputs) + input) * stride) + slice.output);
            for_each_product(mix, strip.pixels + start + slice.input, step, input,
                             [&](int64_t p, int64_t tap, Vector pixel)
                                 HWY_ATTR { sums[p] = hn::MulAdd(weights[tap], pixel, sums[p]); });
          }
        }
        store(sweep, sums, sweep.positions - x, slice.lanes, to + slice.output);
      }
    });
  }

  /// Zeros past the row's end and the slice's.
  static HWY_INLINE Run load_gradients(const float* from, int64_t stride, int64_t count, int64_t lanes) {
    Run run;
    if (count >= kRun && lanes == kLanes) {
      for (int64_t p = 0; p < kRun; ++p) run[p] = WholeVector::load(from + (p * stride));
      return run;
    }
    const auto in_slice = hn::FirstN(Floats(), lanes);
    for (int64_t p = 0; p < kRun; ++p)
      run[p] = p < count ? hn::IfThenElseZero(in_slice, WholeVector::load(from + (p * stride)))
                         : hn::Zero(Floats());
    return run;
  }

  static void sum_products(const Sweep& sweep) {
    const Mix mix(sweep.kernels);
    const int64_t step = kTaps == 1 ? sweep.between_positions : sweep.between_pixels;
    const int64_t stride = sweep.kernels.stride;
    for_each_run(sweep, [&](const Row& row, int64_t x, std::span<const Slice> slices) HWY_ATTR {
      const int64_t start = x * sweep.between_positions;
      const float* const from = static_cast<const float*>(row.pixels) + (x * sweep.between_outputs);
      for (const Slice slice : slices) {
        const Run gradients =
            load_gradients(from + slice.output, sweep.between_outputs, sweep.positions - x, slice.lanes);
        for (const Strip strip : row.strips) {
          HWY_UNROLL(1)
          for (int64_t input = 0, inputs = mix.inputs(); input < inputs; ++input) {
            std::array<Vector, kTaps> sums;
            for_each_product(mix, strip.pixels + start + slice.input, step, input,
                             [&](int64_t p, int64_t tap, Vector pixel) HWY_ATTR {
                               sums[tap] =
                                   p == 0 ? gradients[0] * pixel : hn::MulAdd(gradients[p], pixel, sums[tap]);
                             });
            for (int64_t tap = 0; tap < kTaps; ++tap) {
              float* const total = strip.weights + (((tap * inputs) + input) * stride) + slice.output;
              WholeVector::store(sums[tap] + WholeVector::load(total), total);
            }
          }
        }
      }
    });
  }
};

struct SweepKernels {
  int64_t taps;  ///< In a strip.
  void (*convolve)(const Sweep&);
  void (*sum_products)(const Sweep&);
};

template <class Mix, int64_t kTaps, int64_t kStride>
SweepKernels in_best_runs(int64_t positions) {
  using Sevens = Sliding<Mix, kTaps, kStride, 7>;
  using Eights = Sliding<Mix, kTaps, kStride, 8>;
  if (padded_positions(positions) % 8 != 0) return {kTaps, &Sevens::convolve, &Sevens::sum_products};
  return {kTaps, &Eights::convolve, &Eights::sum_products};
}

template <class Mix>
SweepKernels kernels_with(const WindowAxis& across) {
  const auto is = [&](int64_t taps, int64_t stride) {
    return across.taps == taps && across.stride == stride && across.spacing == 1;
  };
  if (is(3, 1)) return in_best_runs<Mix, 3, 1>(across.positions);
  if (is(3, 2)) return in_best_runs<Mix, 3, 2>(across.positions);
  if constexpr (std::is_same_v<Mix, OwnChannel>) {
    if (is(5, 1)) return in_best_runs<Mix, 5, 1>(across.positions);
    if (is(7, 1)) return in_best_runs<Mix, 7, 1>(across.positions);
    if (is(5, 2)) return in_best_runs<Mix, 5, 2>(across.positions);
  }
  return in_best_runs<Mix, 1, 1>(across.positions);
}

SweepKernels kernels_for(const WindowAxis& across, const GroupKernels& kernels) {
  if (kernels.group_inputs == 1 && kernels.group_outputs == 1) return kernels_with<OwnChannel>(across);
  return groups_in_vector(kernels) > 1 ? kernels_with<SeveralGroups>(across) : kernels_with<OneGroup>(across);
}

/// pixels_of(image, row of positions) gives a Row's pixels.
template <class PixelsOf>
Sweep plan_sweep(const PaddedRows& source, const Window& window, const GroupKernels& kernels,
                 int64_t taps_in_strip, int64_t first_row, int64_t rows, const PixelsOf& pixels_of) {
  const auto& [down, across] = window;
  Sweep sweep{.kernels = kernels,
              .positions = across.positions,
              .between_pixels = source.pixel_stride,
              .between_positions = across.stride * source.pixel_stride};
  sweep.strips.resize(rows * window.taps() / taps_in_strip);
  sweep.rows.reserve(rows);
  Strip* next = sweep.strips.data();
  int64_t image = first_row / down.positions;
  for (int64_t row = first_row % down.positions; rows > 0; --rows) {
    const Strip* const first = next;
    for (int64_t i = 0, y = (row * down.stride) + down.origin; i < down.taps; ++i, y += down.spacing) {
      if (y < 0 || y >= source.height) continue;
      for (int64_t j = 0; j < across.taps; j += taps_in_strip) {
        const int64_t x = across.origin + (j * across.spacing);
        *next++ = {source.row((image * source.height) + y) + (x * source.pixel_stride),
                   kernels.data + (((i * across.taps) + j) * kernels.group_inputs * kernels.stride)};
      }
    }
    sweep.rows.push_back({{first, static_cast<size_t>(next - first)}, pixels_of(image, row)});
    if (++row == down.positions) std::tie(image, row) = std::pair(image + 1, 0);
  }
  return sweep;
}

void convolve_depthwise(const PaddedRows& source, const Window& window, const GroupKernels& kernels,
                        int64_t first_row, int64_t rows, const Images& destination, bool adds) {
  const SweepKernels chosen = kernels_for(window.across, kernels);
  Sweep sweep =
      plan_sweep(source, window, kernels, chosen.taps, first_row, rows, [&](int64_t image, int64_t row) {
        return destination.pixel(image, window.down.first + (row * window.down.step), window.across.first)
            .data;
      });
  sweep.slices = slices_of(kernels, destination.channels);
  sweep.between_outputs = window.across.step * destination.channels;
  sweep.element = destination.data.element;
  sweep.adds = adds;
  chosen.convolve(sweep);
}

void sum_depthwise_products(const PaddedRows& source, const Window& window, const PaddedRows& gradient,
                            int64_t channels, int64_t first_row, int64_t rows, const GroupKernels& sums) {
  const SweepKernels chosen = kernels_for(window.across, sums);
  Sweep sweep =
      plan_sweep(source, window, sums, chosen.taps, first_row, rows,
                 [&](int64_t image, int64_t row) { return gradient.row((image * gradient.height) + row); });
  sweep.slices = slices_of(sums, channels);
  sweep.between_outputs = gradient.pixel_stride;
  chosen.sum_products(sweep);
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(convolve_depthwise);
HWY_EXPORT(sum_depthwise_products);

void convolve_depthwise(const PaddedRows& source, const Window& window, const GroupKernels& kernels,
                        int64_t first_row, int64_t rows, const Images& destination, bool adds) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise)(source, window, kernels, first_row, rows, destination, adds);
}

void sum_depthwise_products(const PaddedRows& source, const Window& window, const PaddedRows& gradient,
                            int64_t channels, int64_t first_row, int64_t rows, const GroupKernels& sums) {
  HWY_DYNAMIC_DISPATCH(sum_depthwise_products)(source, window, gradient, channels, first_row, rows, sums);
}

}  // namespace dtengine::kernels
#endif
