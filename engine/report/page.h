#pragma once

#include <cstdint>

#include "engine/report/html.h"
#include "engine/report/run_record.h"

namespace dtengine {

enum class Pictures : uint8_t { kShown, kLeftOut };

/// What a command has to say about its runs, before the usual sections.
struct PageOpening {
  std::string title;  ///< If it is empty, the runs' names are the title.
  Html content;
};

/// One HTML page about one run, or comparing several. It has no script, and needs no other file.
std::string page_text(Runs runs, Pictures pictures, const PageOpening& opening = {});
std::string page_of_folders(const std::vector<RunFolder>& folders, Pictures pictures = Pictures::kShown,
                            const FreeKeys& free_keys = {});

}  // namespace dtengine
