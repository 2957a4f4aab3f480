#include "engine/util/csv.h"

#include <array>

#include "dtengine/text.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

std::string text_cell(std::string_view given) {
  std::string text = printable(given);
  const std::string_view start = trimmed(text);
  // Spreadsheets for East Asia take the full-width forms too.
  constexpr std::array kFormulaStarts = {"=", "+", "-", "@", "\uFF1D", "\uFF0B", "\uFF0D", "\uFF20"};
  if (std::ranges::any_of(kFormulaStarts, [&](const char* sign) { return start.starts_with(sign); }))
    text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

bool is_list_of_objects(const Json& value) {
  return value.is_array() && !value.empty() && std::ranges::all_of(value, &Json::is_object);
}

std::string cell_of(const Json& value) {
  if (value.is_null() || value.is_discarded()) return "";
  if (value.is_string()) return text_cell(value.get<std::string>());
  if (!value.is_structured()) return value.dump();
  return text_cell(json_text(value));
}

}  // namespace

void CsvTable::fill(Row& row, const std::string& key, const Json& value) {
  constexpr std::array kSides = {"left", "top", "right", "bottom"};
  // The header must not depend on whether anything was found, nor on where.
  if (value == Json::array() && (key == "classes" || key == "instances")) {
    for (const char* column : {"name", "score"}) fill(row, column, nullptr);
    if (key == "instances")
      for (const char* side : kSides) fill(row, side, nullptr);
    return;
  }
  if (value.is_array() && std::ranges::all_of(value, &Json::is_number)) {
    const bool is_box = key == "box" && value.size() == kSides.size();
    for (size_t i = 0; i < value.size(); ++i)
      fill(row, is_box ? kSides.at(i) : concat(key, '_', i), value[i]);
    return;
  }
  const auto [column, is_new] = columns_.emplace(key, columns_.size());
  if (is_new) rows_.front().push_back(text_cell(key));
  row.resize(std::max(row.size(), column->second + 1));
  row[column->second] = cell_of(value);
}

void CsvTable::add(const Json& entry) {
  const auto nested = std::ranges::find_if(entry, is_list_of_objects);
  for (const Json& item : nested != entry.end() ? *nested : Json::array({Json::object()})) {
    Row row;
    for (auto value = entry.begin(); value != entry.end(); ++value) {
      if (value != nested) {
        fill(row, value.key(), *value);
      } else {
        for (const auto& [key, part] : item.items()) fill(row, key, part);
      }
    }
    rows_.push_back(std::move(row));
  }
}

std::string CsvTable::text() const {
  std::string text;
  for (const Row& row : rows_) {
    for (size_t i = 0; i < columns_.size(); ++i)
      text.append(i < row.size() ? row[i] : "").push_back(i + 1 < columns_.size() ? ',' : '\n');
  }
  return text;
}

}  // namespace dtengine
