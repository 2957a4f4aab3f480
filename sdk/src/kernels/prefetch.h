#pragma once

#include <cstddef>
#include <cstdint>

namespace dtengine::kernels {

/// Asks for `data[index]` to be brought into the second-level cache. It may lie past the end of the array,
/// where forming a pointer would be undefined; hence the integer.
inline void prefetch(const float* data, size_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(data) + (index * sizeof(float))), 0, 2);
}

}  // namespace dtengine::kernels
