#pragma once

#include <string>
#include <utility>
#include <vector>

#include "dtengine/value.h"

namespace dtengine {

struct Difference {
  std::string key;
  std::string before;
  std::string after;
};

/// Where two resolved configs differ, leaving out what is marked operational.
std::vector<Difference> differences(const Value& before, const Value& after);

/// Each innermost value as text, under its dotted key, in order.
std::vector<std::pair<std::string, std::string>> flattened(const Value& value, const std::string& key = "");

}  // namespace dtengine
