#pragma once

#include <cstddef>
#include <cstdint>

namespace dtengine::kernels {

/// Asks for `data[index]` to be brought into the second-level cache. It may lie past the end of the array,
/// where forming a pointer would be undefined; hence the integer.
inline void prefetch(const float* data, size_t index) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + (index * sizeof(float));
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace dtengine::kernels
