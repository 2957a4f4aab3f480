#include "engine/config/difference.h"

#include "dtengine/text.h"

namespace dtengine {
namespace {

bool have_same_parts(const Value& before, const Value& after) {
  if (before.kind != after.kind || before.children.size() != after.children.size()) return false;
  for (size_t i = 0; i < before.children.size(); ++i) {
    if (before.children[i].key != after.children[i].key) return false;
  }
  return true;
}

void compare(const Value& before, const Value& after, const std::string& key,
             std::vector<Difference>& found) {
  if (before.operational || after.operational) return;
  if (!have_same_parts(before, after) || before.text != after.text) {
    found.push_back({.key = key, .before = before.summary(), .after = after.summary()});
    return;
  }
  for (size_t i = 0; i < after.children.size(); ++i) {
    const std::string name = after.is_map() ? after.children[i].key : std::to_string(i);
    compare(before.children[i], after.children[i], child_key(key, name), found);
  }
}

}  // namespace

std::vector<Difference> differences(const Value& before, const Value& after) {
  std::vector<Difference> found;
  compare(before, after, "", found);
  return found;
}

}  // namespace dtengine
