#include "kernels/patches.h"

#include <algorithm>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/patches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// For runs so short that calling memcpy would cost more than the copy.
HWY_INLINE void copy_run(const float* from, int64_t length, float* to) {
  if (length < kLanes) {
    const PartVector io{static_cast<size_t>(length)};
    io.store(io.load(from), to);
    return;
  }
  for (int64_t i = 0; i < length - kLanes; i += kLanes)
    WholeVector::store(WholeVector::load(from + i), to + i);
  WholeVector::store(WholeVector::load(from + length - kLanes), to + length - kLanes);
}

void gather_patches(const Images& images, const Window& window, int64_t first, int64_t count, float* rows,
                    int64_t row_stride) {
  const Images source = images;
  const int64_t run = window.across.taps * source.channels;
  const int64_t runs = window.down.taps;
  const int64_t between_runs = window.down.spacing * source.width * source.channels;
  const bool taps_adjoin = window.across.spacing == 1;
  WindowCursor cursor(window, first);
  for (int64_t row = 0; row < count; ++row, cursor.advance()) {
    float* to = rows + (row * row_stride);
    if (taps_adjoin && cursor.is_within(source)) {
      const float* from = source.pixel(cursor.image(), cursor.top(), cursor.left());
      for (int64_t i = 0; i < runs; ++i) copy_run(from + (i * between_runs), run, to + (i * run));
      continue;
    }
    cursor.for_each_tap(source, nullptr, [&](const float* pixel) {
      to =
          pixel != nullptr ? std::copy_n(pixel, source.channels, to) : std::fill_n(to, source.channels, 0.0F);
    });
  }
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  WindowCursor cursor(window, first);
  for (int64_t row = 0; row < count; ++row, cursor.advance()) {
    const float* from = rows + (row * row_stride);
    float* to = cursor.pixel_of(destination);
    for_each_vector(destination.channels, [=](auto io, int64_t c) HWY_ATTR {
      io.store(adds ? hn::Add(io.load(from + c), io.load(to + c)) : io.load(from + c), to + c);
    });
  }
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(gather_patches);
HWY_EXPORT(scatter_pixels);

void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, float* rows,
                    int64_t row_stride) {
  HWY_DYNAMIC_DISPATCH(gather_patches)(source, window, first, count, rows, row_stride);
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  HWY_DYNAMIC_DISPATCH(scatter_pixels)(rows, row_stride, window, first, count, destination, adds);
}

}  // namespace dtengine::kernels
#endif
