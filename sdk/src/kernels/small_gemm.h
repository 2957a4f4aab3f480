#pragma once

#include <cstddef>

namespace dtengine::kernels {

/// Channel counts and product widths that these kernels take are multiples of this: the widest vector.
inline constexpr size_t kChannelMultiple = 16;

/// c = a * b, or c += a * b. `a` has a stride in both directions, so it can be a transpose.
struct Product {
  size_t rows = 0;
  size_t columns = 0;  ///< A multiple of kChannelMultiple.
  size_t depth = 0;
  const float* a = nullptr;
  size_t a_row_stride = 0;
  size_t a_depth_stride = 0;
  const float* b = nullptr;
  size_t b_stride = 0;
  float* c = nullptr;
  size_t c_stride = 0;
  bool accumulate = false;
};

/// On one thread, for matrices that are small and already in cache, where a BLAS would spend its time
/// packing.
void multiply(const Product& product);

}  // namespace dtengine::kernels
