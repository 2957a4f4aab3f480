#pragma once

#include <cstdint>
#include <vector>

#include "engine/runlog/run_folder.h"

namespace dtengine {

enum class Pictures : uint8_t { kShown, kLeftOut };

/// Writes one HTML file about one run, or comparing several. It has no script, and refers to no other file.
void write_page(const std::vector<RunFolder>& folders, const fs::path& out,
                Pictures pictures = Pictures::kShown);

}  // namespace dtengine
