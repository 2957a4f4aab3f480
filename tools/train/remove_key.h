#pragma once

#include "dtengine/value.h"

namespace dtengine {

inline void remove_key(Value& map, std::string_view key) {
  std::erase_if(map.children, [&](const Value& entry) { return entry.key == key; });
}

}  // namespace dtengine
