#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace dtengine {

/// Whether a shell pattern matches a dotted name or a module that contains it: "layer1" and "*.bn1" both
/// match "layer1.0.bn1.weight".
inline bool name_matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + ".*").c_str(), name.c_str(), 0) == 0;
}

inline bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return name_matches(pattern, name); });
}

}  // namespace dtengine
