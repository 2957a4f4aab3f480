#include "kernels/im2col.h"

#include <algorithm>
#include <cstring>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/im2col.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace dtengine::kernels::HWY_NAMESPACE {
namespace {

/// For runs so short that calling memcpy would cost more than the copy.
template <class From, class To>
HWY_INLINE void copy_run(const From* from, int64_t length, To* to) {
  if (length < kLanes) {
    const PartVector io{static_cast<size_t>(length)};
    io.store(io.load(from), to);
    return;
  }
  const auto copy = [&](int64_t i) HWY_ATTR {
    if constexpr (std::is_same_v<From, To>) {
      std::memcpy(to + i, from + i, kLanes * sizeof(To));
    } else {
      WholeVector::store(WholeVector::load(from + i), to + i);
    }
  };
  for (int64_t i = 0; i < length - kLanes; i += kLanes) copy(i);
  copy(length - kLanes);
}

template <class From, class To>
void gather_patches_of(const ImagesAt<From*> source, const Window& window, int64_t first, int64_t count,
                       To* rows, int64_t row_stride) {
  const int64_t run = window.across.taps * source.channels;
  const int64_t runs = window.down.taps;
  const int64_t between_runs = window.down.spacing * source.width * source.channels;
  const bool taps_adjoin = window.across.spacing == 1;
  WindowCursor cursor(window, first);
  for (int64_t row = 0; row < count; ++row, cursor.advance()) {
    To* to = rows + (row * row_stride);
    if (taps_adjoin && cursor.is_within(source)) {
      const From* from = source.pixel(cursor.image(), cursor.top(), cursor.left());
      for (int64_t i = 0; i < runs; ++i) copy_run(from + (i * between_runs), run, to + (i * run));
      continue;
    }
    cursor.for_each_tap(source, nullptr, [&](const From* pixel) HWY_ATTR {
      if (pixel != nullptr) {
        copy_run(pixel, source.channels, to);
      } else {
        std::fill_n(to, source.channels, To());
      }
      to += source.channels;
    });
  }
}

void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, Values rows,
                    int64_t row_stride) {
  with_type(source.data.element, [&]<class From>() HWY_ATTR {
    with_type(rows.element, [&]<class To>() HWY_ATTR {
      gather_patches_of<From>(source.as<From>(), window, first, count, rows.as<To>(), row_stride);
    });
  });
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  with_type(destination.data.element, [&]<class T>() HWY_ATTR {
    const ImagesAt<T*> images = destination.as<T>();
    WindowCursor cursor(window, first);
    for (int64_t row = 0; row < count; ++row, cursor.advance()) {
      const float* from = rows + (row * row_stride);
      T* to = cursor.pixel_of(images);
      for_each_vector(images.channels, [=](auto io, int64_t c) HWY_ATTR {
        io.store(adds ? io.load(from + c) + io.load(to + c) : io.load(from + c), to + c);
      });
    }
  });
}

void copy_values(Values from, int64_t count, Values to) {
  with_type(from.element, [&]<class From>() HWY_ATTR {
    with_type(to.element, [&]<class To>() HWY_ATTR { copy_run(from.as<From>(), count, to.as<To>()); });
  });
}

void pair_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, float* pairs,
               int64_t pairs_stride) {
  using Cells = hn::RebindToUnsigned<Floats>;
  with_type(rows.element, [&]<class T>() HWY_ATTR {
    for (int64_t row = 0; row < count; row += 2) {
      const T* from = rows.as<T>() + (row * row_stride);
      float* to = pairs + (row / 2 * pairs_stride);
      for_each_vector(columns, [=](auto io, int64_t c) HWY_ATTR {
        const auto in_high_half = [&](const T* values) HWY_ATTR {
          Vector loaded = io.load(values + c);
          if constexpr (std::is_same_v<T, float>)
            loaded = hn::PromoteTo(Floats(), hn::DemoteTo(Bfloat16s(), loaded));
          return hn::BitCast(Cells(), loaded);
        };
        const auto second = row + 1 < count ? in_high_half(from + row_stride) : hn::Zero(Cells());
        io.store(hn::BitCast(Floats(), hn::Or(hn::ShiftRight<16>(in_high_half(from)), second)), to + c);
      });
    }
  });
}

}  // namespace
}  // namespace dtengine::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dtengine::kernels {

HWY_EXPORT(gather_patches);
HWY_EXPORT(scatter_pixels);
HWY_EXPORT(copy_values);
HWY_EXPORT(pair_rows);

void gather_patches(const Images& source, const Window& window, int64_t first, int64_t count, Values rows,
                    int64_t row_stride) {
  HWY_DYNAMIC_DISPATCH(gather_patches)(source, window, first, count, rows, row_stride);
}

void scatter_pixels(const float* rows, int64_t row_stride, const Window& window, int64_t first, int64_t count,
                    const Images& destination, bool adds) {
  HWY_DYNAMIC_DISPATCH(scatter_pixels)(rows, row_stride, window, first, count, destination, adds);
}

void copy_values(Values from, int64_t count, Values to) {
  HWY_DYNAMIC_DISPATCH(copy_values)(from, count, to);
}

void pair_rows(Values rows, int64_t row_stride, int64_t count, int64_t columns, float* pairs,
               int64_t pairs_stride) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(rows, row_stride, count, columns, pairs, pairs_stride);
}

}  // namespace dtengine::kernels
#endif
