#include "engine/device/cpu_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <unistd.h>

#include "engine/device/arena.h"

namespace dtengine {
namespace {

/// malloc keeps smaller blocks by itself, and they would only fragment the arena.
constexpr size_t kSmallestCachedBytes = size_t{64} << 10U;

/// Never destroyed: static tensors are freed after everything else.
Arena& arena() {
  static auto* const kArena = new Arena(static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE));
  return *kArena;
}

void release(void* block) {
  if (arena().owns(block)) {
    arena().release(block);
  } else {
    c10::free_cpu(block);
  }
}

class CachingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* block = bytes >= kSmallestCachedBytes ? arena().allocate(bytes) : nullptr;
    if (block == nullptr) block = c10::alloc_cpu(bytes);
    return {block, block, &release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

void install_caching_cpu_allocator() {
#ifdef DTENGINE_SANITIZE
  constexpr bool kSanitized = true;
#else
  constexpr bool kSanitized = false;
#endif
  static auto* const kAllocator = new CachingAllocator;
  if (!kSanitized) c10::SetCPUAllocator(kAllocator, /*priority=*/1);
}

}  // namespace dtengine
