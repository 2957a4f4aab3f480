#pragma once

#include <filesystem>
#include <optional>

namespace dtengine {

/// The cores' worth of time that this process's control groups allow: the least quota on the way up, in
/// cgroup v1 or v2. Nothing if there is none. `root` is where /proc and the groups are looked for.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace dtengine
