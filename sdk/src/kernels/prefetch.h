// Processors foresee little of what these kernels read, and do not fetch while a kernel computes from cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/images.h"

namespace dtengine::kernels {

/// Asks for `data[index]` to be brought into the second-level cache. It may lie past the end of the array,
/// where forming a pointer would be undefined; hence the integer.
inline void prefetch(const float* data, int64_t index) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + (index * int64_t{sizeof(float)});
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Floats, or pairs of bfloat16, that will be needed next. They may run past the end of the array.
struct Upcoming {
  const float* data = nullptr;
  int64_t first = 0;
  int64_t count = 0;

  static Upcoming of(Values values, int64_t start, int64_t length) {
    return {values.as<float>(), start / values.in_cell(), length / values.in_cell()};
  }

  Upcoming part(int64_t index, int64_t parts) const {
    return {data, first + (count * index / parts), (count + parts - 1) / parts};
  }
};

using UpcomingPair = std::array<Upcoming, 2>;

/// Fetches a little at each of a kernel's steps, so that memory and arithmetic work at the same time.
class Prefetcher {
 public:
  Prefetcher(const UpcomingPair& upcoming, int64_t steps) {
    for (size_t i = 0; i < streams_.size(); ++i) {
      const auto [data, first, count] = upcoming[i];
      streams_[i] = {data, first, first, count == 0 ? 0 : (count + steps - 1) / steps};
    }
  }

  void step() {
    for (Stream& stream : streams_) {
      for (stream.due += stream.in_step; stream.next < stream.due; stream.next += kLine)
        prefetch(stream.data, stream.next);
    }
  }

 private:
  struct Stream {
    const float* data;
    int64_t next;
    int64_t due;
    int64_t in_step;
  };

  std::array<Stream, 2> streams_{};
};

}  // namespace dtengine::kernels
