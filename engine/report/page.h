#pragma once

#include <cstdint>

#include "engine/report/run_record.h"

namespace dtengine {

enum class Pictures : uint8_t { kShown, kLeftOut };

/// One HTML page about one run, or comparing several. It has no script, and refers to no other file.
std::string page_text(Runs runs, Pictures pictures);
void write_page(const std::vector<RunFolder>& folders, const fs::path& out,
                Pictures pictures = Pictures::kShown, const FreeKeys& free_keys = {});

}  // namespace dtengine
