// Lists of images with their labels, as scripts and spreadsheets save them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dtengine {

struct ListRow {
  int64_t line = 0;  ///< From 1; 0 in JSON.
  std::string_view path;
  std::string_view label;
};

/// A column's name in the header, or its number from 1. Without one, it is worked out.
struct ListColumns {
  std::optional<std::string> path;
  std::optional<std::string> label;
};

struct ListFacts {
  /// JSON gives them in order, and has those without images too.
  std::vector<std::string> class_names;
  bool is_from_zcls = false;
  std::vector<std::string> skipped_lines;  ///< Above the first image, other than the header.
};

/// Visits each row of the file's `bytes`. Throws InputError, with the line, for what is wrong or ambiguous.
ListFacts parse_list(std::string bytes, const ListColumns& columns,
                     const std::function<void(const ListRow&)>& visit);

}  // namespace dtengine
