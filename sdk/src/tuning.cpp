#include "dtengine/tuning.h"

#include <hwy/targets.h>

#include <atomic>
#include <cstdlib>

#include "kernels/channel_passes.h"
#include "tuned/convolution.h"

namespace dtengine {
namespace {
std::atomic<bool> is_tuned{true};

/// The variable that holds ATen's kernels to AVX2 holds ours too, from the moment that the library is loaded.
[[maybe_unused]] const bool is_held_to_avx2 = []() noexcept {
  const char* capability = std::getenv("ATEN_CPU_CAPABILITY");
  if (capability == nullptr || std::string_view(capability) != "avx2") return false;
  // The better instruction sets have the lower bits. DisableTargets would not last: SupportedTargets undoes
  // it.
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(HWY_AVX2 - 1));
  return true;
}();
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
