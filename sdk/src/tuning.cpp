#include "dtengine/tuning.h"

#include <atomic>

#include "kernels/channel_passes.h"

namespace dtengine {
namespace {
std::atomic<bool> is_tuned{true};
}  // namespace

bool tuned_kernels_enabled() {
  return is_tuned.load(std::memory_order_relaxed);
}

void enable_tuned_kernels(bool enabled) {
  is_tuned.store(enabled, std::memory_order_relaxed);
}

std::string kernel_instruction_set() {
  return kernels::instruction_set();
}

}  // namespace dtengine
