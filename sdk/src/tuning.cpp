#include "dtengine/tuning.h"

#include <atomic>

#include "kernels/channel_passes.h"
#include "tuned/convolution.h"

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

bool has_fast_bf16() {
  return tuned::bf16_unit() != tuned::Bf16Unit::kNone;
}

}  // namespace dtengine
