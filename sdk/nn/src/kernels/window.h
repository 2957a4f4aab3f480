// A window that slides over source images, and leaves one pixel of a destination at each position.
//
// A convolution is one such sweep. So is its input gradient, at stride 1. At stride s, input pixels with the
// same remainders mod s are reached by the same few taps, so that gradient is a sweep for each remainder.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "kernels/images.h"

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

  /// From the first tap to the last, both included.
  int64_t span() const { return std::max<int64_t>(((taps - 1) * spacing) + 1, 0); }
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
  int64_t row() const { return y_; }
  int64_t column() const { return x_; }
  int64_t positions_left_in_row() const { return window_.across.positions - x_; }
  /// Where the first tap falls in the source.
  int64_t top() const { return (y_ * window_.down.stride) + window_.down.origin; }
  int64_t left() const { return (x_ * window_.across.stride) + window_.across.origin; }

  template <class Pointer>
  bool is_within(const ImagesAt<Pointer>& source) const {
    return top() >= 0 && top() + window_.down.span() <= source.height && left() >= 0 &&
           left() + window_.across.span() <= source.width;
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

/// The whole rows of `source` that `count` positions from `first` on read.
inline PixelRange pixels_under(const Images& source, const Window& window, int64_t first, int64_t count) {
  if (count == 0) return {};
  const auto start_of_row = [&](int64_t position, int64_t below_top) {
    const WindowCursor cursor(window, position);
    const int64_t y = std::clamp<int64_t>(cursor.top() + below_top, 0, source.height);
    return ((cursor.image() * source.height) + y) * source.width;
  };
  return {start_of_row(first, 0), start_of_row(first + count - 1, window.down.span())};
}

/// How many rows of positions write to the destination before its `row`, which counts on through the images.
inline int64_t rows_of_positions_before(int64_t row, const Images& destination, const WindowAxis& down) {
  const int64_t within = ((row % destination.height) - down.first + down.step - 1) / down.step;
  return (row / destination.height * down.positions) + within;
}

}  // namespace dtengine::kernels
