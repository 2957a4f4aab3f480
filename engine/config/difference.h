#pragma once

#include <string>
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

}  // namespace dtengine
