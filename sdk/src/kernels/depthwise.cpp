// Positions are taken eight at a time, so that each vector of the kernel is loaded once for eight sums. A
// table gives the pixel under each of their taps, which makes borders, strides and the ends of rows all one
// case.
#include "kernels/depthwise.h"

#include <algorithm>
#include <array>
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

constexpr int64_t kGroup = 8;
template <class T>
using Pixels = std::array<T*, kGroup>;

/// Calls visit(io, c, sources by tap, destinations) for each vector of channels of each group. The last group
/// is filled up with pixels of zeros.
template <class T, class Visit>
HWY_INLINE void for_each_group_of(const Images& any_source, const Window& window, int64_t first,
                                  int64_t count, const Images& any_destination, const Visit& visit) {
  const ImagesAt<T*> source = any_source.as<T>();
  const ImagesAt<T*> destination = any_destination.as<T>();
  std::vector<T> zeros(2 * source.channels);
  std::vector<Pixels<T>> sources(window.taps());
  std::vector<int64_t> offsets;
  for (int64_t i = 0; i < window.down.taps; ++i) {
    for (int64_t j = 0; j < window.across.taps; ++j)
      offsets.push_back(((i * window.down.spacing * source.width) + (j * window.across.spacing)) *
                        source.channels);
  }
  WindowCursor cursor(window, first);
  const int64_t vectors = (source.channels + kLanes - 1) / kLanes;
  Prefetcher ahead({source_ahead(any_source, window, first, count),
                    destination_ahead(any_destination, window, first, count)},
                   ((count / kGroup) + 1) * vectors);
  for (int64_t done = 0; done < count; done += kGroup) {
    Pixels<T> destinations;
    for (int64_t p = 0; p < kGroup; ++p, cursor.advance()) {
      if (done + p >= count) {
        for (Pixels<T>& tap : sources) tap[p] = zeros.data();
        destinations[p] = zeros.data() + source.channels;
        continue;
      }
      Pixels<T>* tap = sources.data();
      if (cursor.is_within(source)) {
        T* corner = source.pixel(cursor.image(), cursor.top(), cursor.left());
        for (const int64_t offset : offsets) (*tap++)[p] = corner + offset;
      } else {
        cursor.for_each_tap(source, zeros.data(), [&](T* pixel) { (*tap++)[p] = pixel; });
      }
      destinations[p] = cursor.pixel_of(destination);
    }
    for_each_vector(source.channels, [&](auto io, int64_t c) HWY_ATTR {
      ahead.step();
      visit(io, c, sources, destinations);
    });
  }
}

template <class Visit>
HWY_INLINE void for_each_group(const Images& source, const Window& window, int64_t first, int64_t count,
                               const Images& destination, const Visit& visit) {
  with_type(source.data.element, [&]<class T>() HWY_ATTR {
    for_each_group_of<T>(source, window, first, count, destination, visit);
  });
}

void convolve_depthwise(const Images& source, const Window& window, const float* kernel, int64_t first,
                        int64_t count, const Images& destination, bool adds) {
  const int64_t channels = source.channels;
  for_each_group(source, window, first, count, destination,
                 [=](auto io, int64_t c, const auto& sources, const auto& destinations) HWY_ATTR {
                   std::array<Vector, kGroup> sums;
                   for (int64_t p = 0; p < kGroup; ++p)
                     sums[p] = adds ? io.load(destinations[p] + c) : hn::Zero(Floats());
                   int64_t at = c;
                   for (const auto& tap : sources) {
                     const Vector weight = io.load(kernel + at);
                     for (int64_t p = 0; p < kGroup; ++p)
                       sums[p] = hn::MulAdd(weight, io.load(tap[p] + c), sums[p]);
                     at += channels;
                   }
                   for (int64_t p = 0; p < kGroup; ++p) io.store(sums[p], destinations[p] + c);
                 });
}

void sum_depthwise_products(const Images& source, const Window& window, const Images& gradient, int64_t first,
                            int64_t count, float* sums) {
  const int64_t channels = source.channels;
  for_each_group(source, window, first, count, gradient,
                 [=](auto io, int64_t c, const auto& sources, const auto& gradients) HWY_ATTR {
                   std::array<Vector, kGroup> factors;
                   for (int64_t p = 0; p < kGroup; ++p) factors[p] = io.load(gradients[p] + c);
                   int64_t at = c;
                   for (const auto& tap : sources) {
                     Vector even = io.load(sums + at);
                     Vector odd = hn::Zero(Floats());
                     for (int64_t p = 0; p < kGroup; p += 2) {
                       even = hn::MulAdd(factors[p], io.load(tap[p] + c), even);
                       odd = hn::MulAdd(factors[p + 1], io.load(tap[p + 1] + c), odd);
                     }
                     io.store(hn::Add(even, odd), sums + at);
                     at += channels;
                   }
                 });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(convolve_depthwise);
HWY_EXPORT(sum_depthwise_products);

void convolve_depthwise(const Images& source, const Window& window, const float* kernel, int64_t first,
                        int64_t count, const Images& destination, bool adds) {
  HWY_DYNAMIC_DISPATCH(convolve_depthwise)(source, window, kernel, first, count, destination, adds);
}

void sum_depthwise_products(const Images& source, const Window& window, const Images& gradient, int64_t first,
                            int64_t count, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_depthwise_products)(source, window, gradient, first, count, sums);
}

}  // namespace dtengine::kernels
#endif
