#pragma once

#include <ATen/Parallel.h>

namespace dtengine::tuned {

/// Calls visit(index) for tasks of equal size that can each be shared among threads. Threads take whole ones
/// if that keeps them all at work, which keeps a task's data in one core's cache.
template <class Visit>
void for_each_task(int64_t count, const Visit& visit) {
  const int64_t threads = at::get_num_threads();
  const bool divides_well = count % threads == 0 || count >= 8 * threads;
  at::parallel_for(0, count, divides_well ? 1 : count, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) visit(index);
  });
}

}  // namespace dtengine::tuned
