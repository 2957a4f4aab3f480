// The values in a COCO file, which tools spell in many ways. They are parsed on demand, since a file may be
// huge.
#pragma once

#include <simdjson.h>

#include <charconv>
#include <cmath>

#include "dtengine/dataset.h"
#include "dtengine/error.h"
#include "dtengine/io/unicode.h"
#include "dtengine/text.h"

namespace dtengine::coco_json {

namespace json = simdjson::ondemand;
using Type = json::json_type;

template <class Number>
std::optional<Number> parsed(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// A scalar's spelling, without quotes.
inline std::string_view spelling(json::value value) {
  return trimmed(value.type() == Type::string ? value.get_string().value() : value.raw_json_token());
}

inline double number(json::value value) {
  double found = 0;
  if (value.get_double().get(found) == simdjson::SUCCESS) return found;
  const std::string_view text = spelling(value);
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (const auto written = parsed<double>(text)) return *written;
  throw InputError(concat("'", text.substr(0, 40), "' is not a number"));
}

inline int side(json::value value) {
  const double length = number(value);
  if (!(length >= 0 && length <= Image::kMaxPixels))
    throw InputError(concat(length, " is not a valid size for an image"));
  return static_cast<int>(std::lround(length));
}

inline SourceId identifier(json::value value) {
  int64_t whole = 0;
  if (value.get_int64().get(whole) == simdjson::SUCCESS) return whole;
  const Type type = value.type();
  if (type == Type::array || type == Type::object) throw InputError("an id must be a number or a string");
  const std::string_view text = spelling(value);
  const double written = type == Type::number ? parsed<double>(text).value_or(NAN) : NAN;
  if (std::abs(written) < 0x1p53 && written == std::floor(written)) return static_cast<int64_t>(written);
  return std::string(text);
}

/// Python writes NaN where pandas has no value.
inline bool is_absent(json::value value) {
  return value.raw_json_token().starts_with("NaN") || value.type() == Type::null;
}

/// Calls `read` with each key and value of an object, other than nulls, and says which key a failure is in.
template <class Read>
void for_each_field(json::object object, const Read& read) {
  for (json::field field : object) {
    const std::string_view key = field.escaped_key();
    try {
      if (!is_absent(field.value())) read(key, field.value());
    } catch (const std::exception& error) {
      throw InputError(concat("'", key, "': ", error.what()));
    }
  }
}

template <class T>
T required(std::optional<T> value, const char* key) {
  if (!value) throw InputError(concat("it has no '", key, "'"));
  return std::move(*value);
}

}  // namespace dtengine::coco_json
