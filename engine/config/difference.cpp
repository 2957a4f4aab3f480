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
  // Two components have nothing in common, even if their options have the same names.
  const Value* name = before.is_map() ? before.find("name") : nullptr;
  return name == nullptr || name->text == after.find("name")->text;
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

/// The part of `given` that became child `i` of `resolved`, allowing for the short spellings: a name for a
/// component, and one item for a list.
const Value* given_part(const Value& given, const Value& resolved, size_t i) {
  if (given.is_null()) return nullptr;
  if (resolved.is_list()) return given.is_list() && i < given.children.size() ? &given.children[i] : &given;
  const std::string& key = resolved.children[i].key;
  if (given.is_map()) return given.find(key);
  return key == "name" || resolved.find("name") == nullptr ? &given : nullptr;
}

void collect_given(const Value& given, const Value& resolved, const std::string& key,
                   std::set<std::string>& keys) {
  for (size_t i = 0; i < resolved.children.size(); ++i) {
    if (const Value* part = given_part(given, resolved, i))
      collect_given(*part, resolved.children[i], *keys.insert(key_of_child(resolved, key, i)).first, keys);
  }
}

}  // namespace

std::set<std::string> given_keys(const Value& given, const Value& resolved) {
  std::set<std::string> keys;
  collect_given(given, resolved, "", keys);
  return keys;
}

bool is_within(const std::string& key, const std::string& section) {
  return (key + '.').starts_with(section + '.');
}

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
