#include "plugins/datasets/masks/mask_class_table.h"

#include <absl/strings/str_split.h>

#include <array>
#include <cmath>
#include <regex>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/class_matcher.h"
#include "dtengine/io/delimited_text.h"
#include "dtengine/io/json.h"
#include "plugins/datasets/list/list_labels.h"

namespace dtengine {
namespace {

constexpr size_t kMaxLinesAboveTable = 4;
constexpr size_t kLongestTableLine = 1000;

struct TableEntry {
  std::string name;
  std::optional<MaskValue> colour;
  std::optional<MaskValue> number;
};

struct TableLine {
  int64_t number;
  std::string text;
};

enum class TableColumn : uint8_t { kOther, kName, kNumber, kColour, kRed, kGreen, kBlue };

TableColumn column_titled(std::string_view title) {
  using enum TableColumn;
  static const std::map<TableColumn, std::set<std::string>> kTitles = {
      {kName,
       {"name", "names", "class", "classes", "classname", "classnames", "label", "labelname", "title",
        "category"}},
      {kNumber, {"id", "index", "value", "pixelvalue", "classid", "classindex", "labelid"}},
      {kColour, {"color", "colour", "hex", "rgb"}},
      {kRed, {"r", "red"}},
      {kGreen, {"g", "green"}},
      {kBlue, {"b", "blue"}}};
  const std::string word = plain_word(title);
  const auto found =
      std::ranges::find_if(kTitles, [&](const auto& kind) { return kind.second.contains(word); });
  return found != kTitles.end() ? found->first : kOther;
}

std::optional<MaskValue> number_in(std::string_view text) {
  const std::optional<double> number = label_number(text);
  if (!number || *number != std::floor(*number) || std::abs(*number) > 1e9) return std::nullopt;
  return MaskValue{static_cast<int32_t>(*number)};
}

/// Reads "#rrggbb", or three levels with any brackets and separators.
std::optional<MaskValue> colour_in(const std::string& text) {
  constexpr size_t kHexLength = 7;
  if (text.size() == kHexLength && text.front() == '#' &&
      text.find_first_not_of("0123456789abcdefABCDEF", 1) == std::string::npos)
    return MaskValue{std::stoi(text.substr(1), nullptr, 16), true};
  const std::vector<std::string_view> levels =
      absl::StrSplit(text, absl::ByAnyChar("[](),; \t\""), absl::SkipEmpty());
  if (levels.size() != 3) return std::nullopt;
  MaskValue colour{.is_colour = true};
  for (const std::string_view level : levels) {
    const int32_t number = number_in(level).value_or(MaskValue{-1}).number;
    if (number < 0 || number > UINT8_MAX) return std::nullopt;
    colour.number = (colour.number * 0x100) + number;
  }
  return colour;
}

/// An entry from its cells or its JSON fields.
TableEntry entry_of(std::map<TableColumn, std::string> cells) {
  using enum TableColumn;
  return {
      .name = cells[kName],
      .colour = colour_in(cells.contains(kRed) ? concat(cells[kRed], ' ', cells[kGreen], ' ', cells[kBlue])
                                               : cells[kColour]),
      .number = number_in(cells[kNumber])};
}

/// Every entry must give what the first one gives.
void add_entry(ClassTable& table, const TableEntry& entry, const std::string& place) {
  const bool is_first = table.names.empty();
  const std::string name = composed(trimmed(entry.name));
  const auto require = [&](bool has_it, const char* what) {
    if (!has_it) throw InputError(concat(place, " gives its class no ", what, "; correct or remove it"));
  };
  require(!name.empty(), "name");
  require(table.colours.empty() || entry.colour, "colour of three levels from 0 to 255");
  require(table.numbers.empty() || entry.number, "whole number");
  if (std::ranges::count(table.names, name) > 0)
    throw InputError(concat(place, " names '", name, "' again; each class needs its own name"));
  table.names.push_back(name);
  if (entry.colour && (is_first || !table.colours.empty())) table.colours.push_back(*entry.colour);
  if (entry.number && (is_first || !table.numbers.empty())) table.numbers.push_back(*entry.number);
}

std::string scalar_text(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  const bool is_flat =
      json.is_primitive() || (json.is_array() && std::ranges::all_of(json, &Json::is_primitive));
  return is_flat ? json_text(json) : "";
}

/// `key` is the entry's key in an object, and is empty in an array.
TableEntry json_entry(const std::string& key, const Json& value) {
  if (value.is_object()) {
    std::map<TableColumn, std::string> cells;
    for (const auto& [title, cell] : value.items())
      cells.try_emplace(column_titled(title), scalar_text(cell));
    cells.try_emplace(is_numeral(key) ? TableColumn::kNumber : TableColumn::kName, key);
    return entry_of(std::move(cells));
  }
  const std::string text = scalar_text(value);
  if (key.empty()) return {.name = text};
  if (value.is_string() && is_numeral(key) && !colour_in(text))
    return {.name = text, .number = number_in(key)};
  TableEntry entry{.name = key, .colour = colour_in(text), .number = number_in(text)};
  if (!entry.colour && !entry.number)
    throw InputError(concat("'", key, "' has neither a number nor a colour; write {\"NAME\": VALUE, ...}"));
  return entry;
}

ClassTable json_table(std::string_view text) {
  const Json document = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) throw InputError("it starts as JSON does, but is not valid JSON; correct it");
  const Json* classes = &document;
  for (const char* key : {"classes", "labels", "categories", "id2label"}) {
    if (document.contains(key) && document[key].is_structured()) classes = &document[key];
  }
  ClassTable table;
  for (const auto& [key, value] : classes->items())
    add_entry(table, json_entry(classes->is_array() ? "" : key, value),
              concat("entry ", table.names.size() + 1));
  if (table.names.empty()) throw InputError("it names no class");
  return table;
}

using EntryReader = std::function<TableEntry(const std::string&)>;

/// The reader for the lines below `header`, if that has the titles of names and of their values.
EntryReader reader_below_header(const std::string& header) {
  for (const std::string_view delimiter : {",", ";", "\t", "|", " "}) {
    std::map<TableColumn, size_t> columns;
    FieldSplitter titles(delimiter);
    size_t column = 0;
    for (const std::string_view title : titles.split(header))
      columns.try_emplace(column_titled(title), column++);
    columns.erase(TableColumn::kOther);
    if (!columns.contains(TableColumn::kName) || columns.size() < 2) continue;
    // Between blanks, a name may have blanks of its own. A plain class file allows for that.
    if (delimiter == " " && columns.size() == 2) continue;
    return [columns, delimiter](const std::string& line) {
      FieldSplitter splitter(delimiter);
      const std::vector<std::string_view>& fields = splitter.split(line);
      std::map<TableColumn, std::string> cells;
      for (const auto& [kind, place] : columns) cells[kind] = place < fields.size() ? fields[place] : "";
      return entry_of(std::move(cells));
    };
  }
  return nullptr;
}

/// Reads "leaf:50,110,30::", "leaf,50,110,30", "leaf #326e1e" or "50 110 30 leaf".
TableEntry coloured_entry(const std::string& line) {
  static const std::string kColour = R"((#[0-9a-fA-F]{6}|[\[(]?\d{1,3}[\s,;]+\d{1,3}[\s,;]+\d{1,3}[\])]?))";
  static const std::regex kColourFirst(kColour + R"re([\s,;]+"?(\D.*?)"?[\s,;]*)re");
  static const std::regex kNameFirst(R"re("?(.+?)"?[\s,;:=]+"?)re" + kColour + R"re("?[\s,;]*(:.*)?)re");
  std::smatch match;
  if (line.size() > kLongestTableLine) return {.name = line};
  if (std::regex_match(line, match, kColourFirst)) return {.name = match[2], .colour = colour_in(match[1])};
  if (std::regex_match(line, match, kNameFirst)) return {.name = match[1], .colour = colour_in(match[2])};
  return {.name = line};
}

std::vector<TableLine> table_lines(std::string_view text) {
  std::vector<TableLine> found;
  for (Lines lines(text); lines.next();) {
    const std::string line(trimmed(lines.text()));
    const bool is_comment = line.starts_with('#') && !colour_in(line.substr(0, line.find_first_of(" \t,;")));
    if (!is_comment && !line.starts_with("```") && line.find_first_not_of(",;\t\" ") != std::string::npos)
      found.push_back({lines.number(), line});
  }
  return found;
}

/// A spreadsheet's last row may add up the columns. A class that is called "total" has a value of its own.
bool is_row_of_totals(const TableEntry& entry, const ClassTable& above) {
  const auto is_absent_or_sum = [](const std::optional<MaskValue>& own,
                                   const std::vector<MaskValue>& values) {
    int64_t sum = 0;
    for (const MaskValue value : values) sum += value.number;
    return !own || own->number == sum;
  };
  return plain_word(entry.name).starts_with("total") && is_absent_or_sum(entry.colour, above.colours) &&
         is_absent_or_sum(entry.number, above.numbers);
}

ClassTable table_of(std::span<const TableLine> lines, const EntryReader& read) {
  ClassTable table;
  for (const TableLine& line : lines) {
    const TableEntry entry = read(line.text);
    if (&line == &lines.back() && lines.size() > 2 && is_row_of_totals(entry, table)) break;
    const std::string place = concat("line ", line.number, ", '", line.text.substr(0, 120), "',");
    if (!entry.colour && !entry.number)
      throw InputError(place + " gives its class neither a colour nor a whole number; correct or remove it");
    add_entry(table, entry, place);
  }
  return table;
}

}  // namespace

std::optional<ClassTable> parse_class_table(std::string_view text) {
  const std::string_view content = trimmed(text);
  if (content.starts_with('{') || (content.starts_with('[') && content.ends_with(']')))
    return json_table(content);
  const std::vector<TableLine> lines = table_lines(text);
  for (size_t first = 0; first < std::min(lines.size(), kMaxLinesAboveTable); ++first) {
    const std::span rest = std::span(lines).subspan(first);
    if (const EntryReader read = reader_below_header(rest.front().text); read && rest.size() > 1)
      return table_of(rest.subspan(1), read);
    if (!coloured_entry(rest.front().text).colour) continue;
    // A line above the colours is a title, unless it looks like a class whose colour is broken.
    const bool follows_class = first > 0 && std::ranges::count(lines[first - 1].text, ':') > 1 &&
                               lines[first - 1].text.find("color") == std::string::npos;
    return table_of(follows_class ? std::span(lines) : rest, coloured_entry);
  }
  return std::nullopt;
}

}  // namespace dtengine
