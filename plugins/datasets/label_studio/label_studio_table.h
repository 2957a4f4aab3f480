// Label Studio's CSV export, which has a row for each record of JSON-MIN, and the regions as JSON in a cell.
#pragma once

#include <string>
#include <string_view>

namespace dtengine {

/// Whether a cell, or the text of several rows, has regions.
bool has_label_studio_regions(std::string_view text);

/// The same records as the text of JSON-MIN. `table` is UTF-8. Throws an InputError with the line.
std::string label_studio_table_as_json(std::string_view table);

}  // namespace dtengine
