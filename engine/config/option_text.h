#pragma once

#include <string>

#include "dtengine/io/yaml.h"

namespace dtengine {

/// An option's value from the text in which a plugin states it: YAML if it starts with [ or {, and otherwise
/// a scalar. Throws an InputError that names the `source`.
inline Value value_of_option_text(const std::string& text, const std::string& source) {
  if (!text.starts_with('[') && !text.starts_with('{')) return Value::literal(text);
  Problems problems;
  Value value = parse_yaml(text, {.source = source}, problems);
  problems.throw_if_any();
  return value;
}

}  // namespace dtengine
