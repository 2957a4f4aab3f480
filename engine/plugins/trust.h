// The libraries that the user's own runs have loaded, which a run's folder may therefore name. They are
// listed in the cache, by their real paths.
#pragma once

#include <filesystem>
#include <vector>

namespace dtengine {

/// A failure is only a warning: the run can do without.
void trust_libraries(const std::vector<std::filesystem::path>& libraries);

bool is_trusted_library(const std::filesystem::path& library);

}  // namespace dtengine
