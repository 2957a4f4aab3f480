#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/util/json.h"

namespace dtengine {

/// JSON objects as CSV, with a column for each key that any of them has.
class CsvTable {
 public:
  /// An object with a list of objects gives a row for each of those. A list of numbers gives a column for
  /// each, and whatever else is nested stays JSON.
  void add(const Json& entry);

  /// A string that a spreadsheet would take for a formula gets an apostrophe before it.
  std::string text() const;

 private:
  using Row = std::vector<std::string>;

  void fill(Row& row, const std::string& key, const Json& value);

  std::map<std::string, size_t> columns_;
  std::vector<Row> rows_ = {{}};  ///< The first is the header.
};

}  // namespace dtengine
