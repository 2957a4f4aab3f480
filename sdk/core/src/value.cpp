#include "dtengine/value.h"

#include <algorithm>
#include <utility>

#include <cmath>
#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

std::string Place::text() const {
  return line > 0 ? concat(source, ':', line) : source;
}

Value Value::literal(std::string spelling) {
  return {.kind = Kind::kScalar, .text = std::move(spelling)};
}

Value Value::string(std::string content) {
  return {.kind = Kind::kScalar, .text = std::move(content), .is_string = true};
}

Value Value::number(double number) {
  return std::isfinite(number) ? literal(number_text(number)) : Value();
}

Value Value::list(std::vector<Value> items) {
  return {.kind = Kind::kList, .children = std::move(items)};
}

Value Value::numbers(const std::vector<double>& numbers) {
  Value all = list();
  std::ranges::transform(numbers, std::back_inserter(all.children), &number);
  return all;
}

Value Value::map(std::vector<std::pair<std::string, Value>> entries) {
  Value all{.kind = Kind::kMap};
  for (auto& entry : entries) all.set(entry.first, std::move(entry.second));
  return all;
}

const Value* Value::find(std::string_view name) const {
  for (size_t i = 0; i < children.size(); ++i) {
    if (name == (is_map() ? children[i].key : std::to_string(i))) return &children[i];
  }
  return nullptr;
}

Value* Value::find(std::string_view name) {
  return const_cast<Value*>(std::as_const(*this).find(name));
}

Value& Value::set(const std::string& name, Value value) {
  value.key = name;
  if (Value* existing = find(name)) return *existing = std::move(value);
  return children.emplace_back(std::move(value));
}

std::string Value::summary() const {
  if (is_null()) return "null";
  if (is_scalar()) return text.empty() ? "''" : public_address(text);
  std::vector<std::string> parts;
  parts.reserve(children.size());
  for (const Value& child : children) parts.push_back((is_map() ? child.key + ": " : "") + child.summary());
  return is_map() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

std::string child_key(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + '.' + name;
}

void Problems::add(const Place& place, std::string_view key, std::string_view message) {
  const auto prefix = [](std::string_view part) { return concat(part, part.empty() ? "" : ": "); };
  problems_.push_back(
      {.message = concat(prefix(place.text()), prefix(key), message), .key = concat(key, '.')});
}

void Problems::add(std::string message) {
  problems_.push_back({.message = std::move(message)});
}

bool Problems::affect(std::string_view key) const {
  const std::string asked = concat(key, '.');
  return std::ranges::any_of(problems_, [&](const Problem& problem) {
    return !problem.key.empty() && (problem.key.starts_with(asked) || asked.starts_with(problem.key));
  });
}

std::vector<std::string> Problems::take(std::string_view key) {
  const auto is_inside = [asked = concat(key, '.')](const Problem& problem) {
    return problem.key.starts_with(asked);
  };
  std::vector<std::string> messages;
  for (const Problem& problem : problems_) {
    if (is_inside(problem)) messages.push_back(problem.message);
  }
  std::erase_if(problems_, is_inside);
  return messages;
}

void Problems::throw_if_any() const {
  if (problems_.empty()) return;
  if (problems_.size() == 1) throw InputError(problems_.front().message);
  std::string text = concat(problems_.size(), " problems:");
  constexpr size_t kMaxShown = 50;
  for (size_t i = 0; i < std::min(problems_.size(), kMaxShown); ++i) text += "\n" + problems_[i].message;
  if (problems_.size() > kMaxShown) text += concat("\nand ", problems_.size() - kMaxShown, " more");
  throw InputError(text);
}

}  // namespace dtengine
