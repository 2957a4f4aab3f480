#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace dtengine {

/// Keeps keys in the order written, which is the order in which people want to read them.
using Json = nlohmann::ordered_json;

/// One line, or indented. Bytes that are not UTF-8, as in some file names, become U+FFFD.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace dtengine
