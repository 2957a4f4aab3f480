#include "dtengine/value.h"

#include <algorithm>
#include <utility>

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

Value Value::list() {
  return {.kind = Kind::kList};
}

Value Value::map() {
  return {.kind = Kind::kMap};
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
  if (is_scalar()) return text.empty() ? "''" : text;
  std::vector<std::string> parts;
  parts.reserve(children.size());
  for (const Value& child : children) parts.push_back((is_map() ? child.key + ": " : "") + child.summary());
  return is_map() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

void Problems::add(const Place& place, std::string_view key, std::string_view message) {
  add(concat(place.text(), ": ", key, key.empty() ? "" : ": ", message));
  keys_.push_back(concat(key, '.'));
}

bool Problems::affect(std::string_view key) const {
  const std::string asked = concat(key, '.');
  return std::ranges::any_of(
      keys_, [&](const std::string& own) { return own.starts_with(asked) || asked.starts_with(own); });
}

void Problems::add(std::string message) {
  messages_.push_back(std::move(message));
}

void Problems::throw_if_any() const {
  if (messages_.empty()) return;
  if (messages_.size() == 1) throw InputError(messages_.front());
  std::string text = concat(messages_.size(), " problems:");
  for (const std::string& message : messages_) text += "\n" + message;
  throw InputError(text);
}

}  // namespace dtengine
