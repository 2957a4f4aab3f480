#include "engine/util/memory_limit.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace dtengine {
namespace {

/// The number after the word `label` in one of the kernel's tables, or without a label the file's first word.
std::optional<uint64_t> kernel_figure(const char* file, std::string_view label = {}) {
  std::ifstream table(file);
  for (std::string word; word != label && table >> word;) continue;
  uint64_t figure = 0;
  return table >> figure ? std::optional(figure) : std::nullopt;
}

}  // namespace

void limit_memory_to_what_is_free() {
  constexpr uint64_t kKibibyte = 1024;
  const auto available = kernel_figure("/proc/meminfo", "MemAvailable:");
  const auto mapped = kernel_figure("/proc/self/status", "VmData:");
  rlimit limit{};
  if (!available || !mapped || getrlimit(RLIMIT_DATA, &limit) != 0) return;
  const uint64_t room =
      std::min(*available * kKibibyte, kernel_figure("/sys/fs/cgroup/memory.max").value_or(UINT64_MAX)) +
      (kernel_figure("/proc/meminfo", "SwapFree:").value_or(0) * kKibibyte);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, (*mapped * kKibibyte) + room);
  setrlimit(RLIMIT_DATA, &limit);
}

}  // namespace dtengine
