// Lists of images with their labels, as scripts and spreadsheets save them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dtengine {

struct ListRow {
  int64_t line = 0;  ///< From 1; 0 in JSON.
  std::string_view path;
  std::string_view label;                 ///< It may be empty if the row has a split.
  std::optional<std::string_view> split;  ///< If the list has such a column.
};

/// A column's name in the header, or its number from 1. Without one, it is worked out.
struct ListColumns {
  std::optional<std::string> path;
  std::optional<std::string> label;
  std::optional<std::string> split;
};

struct ListFacts {
  /// JSON gives them in order, and has those without images too.
  std::vector<std::string> class_names;
  bool is_from_zcls = false;
  bool has_header = false;
  /// Those above the first image, other than the header: their numbers, and their first fields.
  std::vector<std::pair<int64_t, std::string>> titles;
};

/// Visits each row of `text`, which is UTF-8. Throws InputError, with the line, for what is wrong or
/// ambiguous.
ListFacts parse_list(std::string text, const ListColumns& columns,
                     const std::function<void(const ListRow&)>& visit);

}  // namespace dtengine
