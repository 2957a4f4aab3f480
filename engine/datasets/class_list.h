#pragma once

#include <set>
#include <string>
#include <vector>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/datasets/delimited_text.h"
#include "engine/util/files.h"
#include "engine/util/unicode.h"

namespace dtengine {

/// A file with a name on each line. Throws InputError.
inline std::vector<std::string> read_class_list(const fs::path& path) {
  const std::string text = as_utf8(read_text(path));
  std::vector<std::string> names;
  std::set<std::string> seen;
  FieldSplitter whole_line("\n");
  for (Lines lines(text); lines.next();) {
    for (const std::string_view name : whole_line.split(lines.text())) {
      if (!seen.insert(names.emplace_back(composed(name))).second) {
        throw InputError(concat(display_path(path), ':', lines.number(), ": '", name,
                                "' is there twice; each class needs its own name"));
      }
    }
  }
  if (names.empty()) throw InputError(display_path(path) + " names no class; give one on each line");
  return names;
}

}  // namespace dtengine
