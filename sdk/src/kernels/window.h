// A window that slides over source images, and leaves one pixel of a destination at each position.
//
// A convolution is one such sweep. So is its input gradient, at stride 1. At stride s, input pixels with the
// same remainders mod s are reached by the same few taps, so that gradient is a sweep for each remainder.
#pragma once

#include <algorithm>
#include <cstdint>

#include <type_traits>
#include "kernels/prefetch.h"

namespace dtengine::kernels {

/// In one direction, position p reads the source at p * stride + origin + t * spacing for each tap t, and
/// writes the destination at first + p * step.
struct WindowAxis {
  int64_t positions = 0;
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t origin = 0;
  int64_t spacing = 1;
  int64_t first = 0;
  int64_t step = 1;
};

/// Positions are numbered by image, then row, then column; taps by row, then column.
struct Window {
  WindowAxis down;
  WindowAxis across;

  int64_t taps() const { return down.taps * across.taps; }
  int64_t positions_in_image() const { return down.positions * across.positions; }
};

/// Goes through a window's positions in order.
class WindowCursor {
 public:
  WindowCursor(const Window& window, int64_t position)
      : window_(window),
        image_(position / window.positions_in_image()),
        y_(position % window.positions_in_image() / window.across.positions),
        x_(position % window.across.positions) {}

  void advance() {
    if (++x_ < window_.across.positions) return;
    x_ = 0;
    if (++y_ < window_.down.positions) return;
    y_ = 0;
    ++image_;
  }

  int64_t image() const { return image_; }
  /// Where the first tap falls in the source.
  int64_t top() const { return (y_ * window_.down.stride) + window_.down.origin; }
  int64_t left() const { return (x_ * window_.across.stride) + window_.across.origin; }

  template <class Pointer>
  bool is_within(const ImagesAt<Pointer>& source) const {
    return top() >= 0 && top() + ((window_.down.taps - 1) * window_.down.spacing) < source.height &&
           left() >= 0 && left() + ((window_.across.taps - 1) * window_.across.spacing) < source.width;
  }

  /// Calls visit(pixel) for each tap, with `outside` for those that miss the source.
  template <class Pointer, class Visit>
  void for_each_tap(const ImagesAt<Pointer>& source, std::type_identity_t<Pointer> outside,
                    const Visit& visit) const {
    for (int64_t i = 0, y = top(); i < window_.down.taps; ++i, y += window_.down.spacing) {
      const bool row_is_inside = y >= 0 && y < source.height;
      for (int64_t j = 0, x = left(); j < window_.across.taps; ++j, x += window_.across.spacing)
        visit(row_is_inside && x >= 0 && x < source.width ? source.pixel(image_, y, x) : outside);
    }
  }

  template <class Pointer>
  Pointer pixel_of(const ImagesAt<Pointer>& destination) const {
    return destination.pixel(image_, window_.down.first + (y_ * window_.down.step),
                             window_.across.first + (x_ * window_.across.step));
  }

 private:
  Window window_;
  int64_t image_;
  int64_t y_;
  int64_t x_;
};

/// About what the `count` positions after those from `first` on will read that has not been read yet.
inline Upcoming source_ahead(const Images& source, const Window& window, int64_t first, int64_t count) {
  const int64_t image = source.height * source.width * source.channels;
  const int64_t rows_ahead =
      std::max<int64_t>(window.down.origin + ((window.down.taps - 1) * window.down.spacing), 0);
  return Upcoming::of(
      source.data,
      ((first + count) * image / window.positions_in_image()) + (rows_ahead * source.width * source.channels),
      count * image / window.positions_in_image());
}

/// And about what they will write. Sweeps that interleave each take a share of it.
inline Upcoming destination_ahead(const Images& destination, const Window& window, int64_t first,
                                  int64_t count) {
  const Upcoming all =
      source_ahead(destination, {{window.down.positions}, {window.across.positions}}, first, count);
  return all.part((window.down.first * window.across.step) + window.across.first,
                  window.down.step * window.across.step);
}

}  // namespace dtengine::kernels
