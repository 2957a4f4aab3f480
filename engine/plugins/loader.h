#pragma once

#include <filesystem>
#include <vector>

#include "dtengine/registry.h"

namespace dtengine {

/// In order of precedence: the built-in folder, `configured`, then DTENGINE_PLUGIN_PATH.
std::vector<std::filesystem::path> plugin_search_path(const std::vector<std::filesystem::path>& configured);

/// `path` itself, or each `*.so` in it if it is a folder. Throws InputError.
std::vector<std::filesystem::path> libraries_at(const std::filesystem::path& path);

/// Loads each path that is a library, and each `*.so` in those that are folders. A file that cannot be used
/// becomes a rejection in `registry` and affects nothing else. Libraries are never unloaded.
void load_plugins(const std::vector<std::filesystem::path>& paths, Registry& registry);

}  // namespace dtengine
