#include "dtengine/tuning.h"

#include <atomic>

#include "kernels/channel_passes.h"

namespace dtengine {
namespace {
std::atomic<bool> tuned{true};
}  // namespace

bool tuned_kernels_enabled() {
  return tuned.load(std::memory_order_relaxed);
}

void enable_tuned_kernels(bool enabled) {
  tuned.store(enabled, std::memory_order_relaxed);
}

std::string kernel_instruction_set() {
  return kernels::instruction_set();
}

}  // namespace dtengine
