#pragma once

#include <vector>

#include "engine/report/run_folder.h"

namespace dtengine {

/// Writes one HTML file about one run, or comparing several. It has no script, and refers to no other file.
void write_page(const std::vector<RunFolder>& folders, const fs::path& out);

}  // namespace dtengine
