#include "engine/config/difference.h"

#include <algorithm>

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

std::string key_of_child(const Value& parent, const std::string& key, size_t i) {
  return child_key(key, parent.is_map() ? parent.children[i].key : std::to_string(i));
}

void compare(const Value& before, const Value& after, const std::string& key,
             std::vector<Difference>& found) {
  if (before.operational || after.operational) return;
  if (!have_same_parts(before, after) || before.text != after.text) {
    found.push_back({.key = key, .before = before.summary(), .after = after.summary()});
    return;
  }
  for (size_t i = 0; i < after.children.size(); ++i)
    compare(before.children[i], after.children[i], key_of_child(after, key, i), found);
}

}  // namespace

std::vector<Difference> differences(const Value& before, const Value& after) {
  std::vector<Difference> found;
  compare(before, after, "", found);
  return found;
}

std::vector<std::pair<std::string, std::string>> flattened(const Value& value, const std::string& key) {
  std::vector<std::pair<std::string, std::string>> leaves;
  if (value.children.empty()) leaves.emplace_back(key, value.summary());
  for (size_t i = 0; i < value.children.size(); ++i)
    std::ranges::move(flattened(value.children[i], key_of_child(value, key, i)), std::back_inserter(leaves));
  return leaves;
}

}  // namespace dtengine
