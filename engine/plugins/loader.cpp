#include "engine/plugins/loader.h"
#include "engine/data/shared_options.h"

#include <dlfcn.h>
#include <spdlog/spdlog.h>

#include <boost/dll/shared_library.hpp>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/environment.h"
#include "dtengine/io/files.h"
#include "engine/plugins/stamp.h"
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
    throw InputError(concat("the library cannot be loaded: ", reason != nullptr ? reason : error.message(),
                            "; install what it needs, or put that on its RPATH or on LD_LIBRARY_PATH"));
  }
  return library.get<EntryPoint>("dtengine_register_plugin");
}

void load_library(const fs::path& file, Registry& registry) {
  const std::string library = file.string();
  try {
    check_stamp(read_stamp(File::open_to_read(file)));
    Registry offered;  // Apart, so that a library that fails half-way leaves nothing behind.
    EntryPoint& register_plugin = open_library(fs::absolute(file));
    try {
      register_plugin(offered);
    } catch (...) {
      rethrow_with_context("the library threw while registering");
    }
    for (Registry::Entry entry : offered.entries()) {
      entry.library = library;
      if (entry.kind == Dataset::kKind) add_shared_dataset_options(entry);
      registry.insert(std::move(entry));
    }
    for (const Registry::Rejection& repeated : offered.rejections())
      registry.reject(library, repeated.reason);
  } catch (...) {
    registry.reject(library, current_exception_message());
  }
}

void load_plugins(const std::vector<fs::path>& paths, std::set<fs::path>& seen, Registry& registry) {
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

Registry load_registry(const std::vector<fs::path>& configured) {
  Registry installed;
  std::set<fs::path> seen;
  load_plugins({installation_prefix() / "lib/dtengine/plugins"}, seen, installed);
  std::vector<fs::path> paths = configured;
  std::istringstream listed(variable("DTENGINE_PLUGIN_PATH"));
  for (std::string path; std::getline(listed, path, ':');) {
    if (!path.empty()) paths.emplace_back(path);
  }
  Registry registry;
  load_plugins(paths, seen, registry);

  for (const Registry::Entry& entry : installed.entries()) {
    if (const Registry::Entry* users = registry.find(entry.kind, entry.name)) {
      spdlog::info("the {} '{}' of {} takes the place of the built-in one", entry.kind, entry.name,
                   display_path(users->library));
    } else {
      registry.insert(entry);
    }
  }
  for (const auto& [library, reason] : installed.rejections()) registry.reject(library, reason);
  return registry;
}

}  // namespace dtengine
