#pragma once

#include <filesystem>

namespace dtengine {

/// The folder above the program's own: an installation, or the build folder, which has the same layout.
std::filesystem::path installation_prefix();

/// Where the example configs, their data and the templates for plugins are.
inline std::filesystem::path share_folder() {
  return installation_prefix() / "share/dtengine";
}

}  // namespace dtengine
