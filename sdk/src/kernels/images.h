#pragma once

#include <cstdint>

namespace dtengine::kernels {

/// The floats in a cache line, and in the widest vector.
inline constexpr int64_t kLine = 16;

/// A view of [count, height, width, channels].
struct Images {
  float* data = nullptr;
  int64_t count = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  float* pixel(int64_t image, int64_t y, int64_t x) const {
    return data + (((((image * height) + y) * width) + x) * channels);
  }
};

}  // namespace dtengine::kernels
