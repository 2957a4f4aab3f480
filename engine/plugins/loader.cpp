#include "engine/plugins/loader.h"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <cstdlib>
#include <set>

#include "dtengine/error.h"
#include "engine/plugins/stamp.h"
#include "engine/util/files.h"
#include "engine/util/prefix.h"

namespace dtengine {
namespace {

using EntryPoint = void(Registry&);

EntryPoint& open_library(const fs::path& file) {
  namespace dll = boost::dll;
  // Objects and type information from a plugin live until the process ends, so its code has to as well.
  const auto never_unload = static_cast<dll::load_mode::type>(RTLD_NODELETE);
  dll::shared_library library;
  std::error_code error;
  library.load(file, dll::load_mode::rtld_now | dll::load_mode::rtld_local | never_unload, error);
  if (error) {
    const char* reason = dlerror();
    throw InputError(concat("it cannot be loaded: ", reason != nullptr ? reason : error.message(),
                            "; install what it needs, or put that on its RPATH or on LD_LIBRARY_PATH"));
  }
  return library.get<EntryPoint>("dtengine_register_plugin");
}

void load_library(const fs::path& file, Registry& registry) {
  const std::string library = file.string();
  try {
    check_stamp(read_stamp(read_bytes(file)));
    Registry offered;  // Apart, so that a library that fails half-way leaves nothing behind.
    EntryPoint& register_plugin = open_library(fs::absolute(file));
    try {
      register_plugin(offered);
    } catch (...) {
      rethrow_with_context("it threw while registering");
    }
    for (Registry::Entry entry : offered.entries()) {
      entry.library = library;
      registry.insert(std::move(entry));
    }
    for (const Registry::Rejection& repeated : offered.rejections())
      registry.reject(library, repeated.reason);
  } catch (...) {
    registry.reject(library, current_exception_message());
  }
}

}  // namespace

std::vector<fs::path> libraries_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return {path};
  std::vector<fs::path> files;
  for (const fs::path& file : list_folder(path)) {
    if (file.extension() == ".so" && !file.filename().string().starts_with('.')) files.push_back(file);
  }
  return files;
}

std::vector<fs::path> plugin_search_path(const std::vector<fs::path>& configured) {
  std::vector<fs::path> paths = {installation_prefix() / "lib/dtengine/plugins"};
  paths.insert(paths.end(), configured.begin(), configured.end());
  if (const char* variable = std::getenv("DTENGINE_PLUGIN_PATH")) {
    std::istringstream stream(variable);
    for (std::string path; std::getline(stream, path, ':');) {
      if (!path.empty()) paths.emplace_back(path);
    }
  }
  return paths;
}

void load_plugins(const std::vector<fs::path>& paths, Registry& registry) {
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    try {
      for (const fs::path& file : libraries_at(path)) {
        std::error_code error;
        const fs::path identity = fs::canonical(file, error);
        if (seen.insert(error ? file : identity).second) load_library(file, registry);
      }
    } catch (const InputError& error) {
      registry.reject(path.string(), error.what());
    }
  }
}

}  // namespace dtengine
