#pragma once

#include <set>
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

/// The dotted keys of `resolved` that the config `given` does not leave to their defaults.
std::set<std::string> given_keys(const Value& given, const Value& resolved);

/// Whether the dotted `key` is `section`, or lies inside it.
bool is_within(const std::string& key, const std::string& section);

/// Each innermost value as text, under its dotted key, in order.
std::vector<std::pair<std::string, std::string>> flattened(const Value& value, const std::string& key = "");

}  // namespace dtengine
