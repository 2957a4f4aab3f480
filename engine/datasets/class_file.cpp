#include "engine/datasets/class_file.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <span>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/datasets/delimited_text.h"
#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

struct ClassLine {
  int64_t line = 0;
  std::string name;
  bool is_quoted = false;
  bool is_known = false;  ///< The data has a class of this name.
  bool follows_gap = false;
  int64_t number = 0;  ///< The class's number, if the line has one.

  [[noreturn]] void refuse(const std::string& reason) const {
    throw InputError(concat("line ", line, ", '", name.substr(0, 120), "', ", reason,
                            ", or add 'plain_class_file: true' if each line is a class's name"));
  }
};

using ClassLines = std::vector<ClassLine>;

constexpr std::string_view kColumnMarks = ",;:=|\t";
constexpr std::string_view kColumnGap = ",;:=|\t ";
constexpr size_t kMaxNumberDigits = 9;

std::string unquoted_name(std::string_view text) {
  FieldSplitter whole_line("\n");
  const std::vector<std::string_view>& fields = whole_line.split(text);
  return fields.empty() ? "" : composed(fields.front());
}

ClassLines class_lines(std::string_view text, const std::vector<std::string>& known_names) {
  const std::set<std::string> known(known_names.begin(), known_names.end());
  ClassLines found;
  bool follows_gap = false;
  for (Lines lines(text); lines.next();) {
    ClassLine line{.line = lines.number(), .name = unquoted_name(lines.text()), .follows_gap = follows_gap};
    line.is_quoted = line.name != composed(trimmed(lines.text()));
    line.is_known = known.contains(line.name);
    follows_gap = line.name.empty();
    if (!line.name.empty()) found.push_back(std::move(line));
  }
  return found;
}

/// A line under a title. In a data set of characters, "-" is a class.
bool is_underline(const ClassLine& line) {
  return line.name.size() >= 3 && line.name.find_first_not_of("-=") == std::string::npos;
}

bool is_decoration(const ClassLine& line) {
  return !line.is_quoted && !line.is_known && (line.name.starts_with("# ") || is_underline(line));
}

/// Splits "1 dog", "1: dog" or "1,dog". "001.Albatross" is a name.
bool take_leading_number(ClassLine& line) {
  const std::string text = line.name;
  const size_t quotes = text.starts_with('"') ? 1 : 0;
  const size_t end = text.find_first_not_of("0123456789", quotes);
  if (end == quotes || end > kMaxNumberDigits) return false;
  const bool has_bullet = text.compare(end, 2, ". ") == 0 || text[end] == ')';
  const size_t gap = end + (has_bullet ? 1 : quotes);
  const size_t start = text.find_first_not_of(kColumnGap, gap);
  if (start == gap || start == std::string::npos) return false;
  line.number = std::stoll(text.substr(quotes, end - quotes));
  // torchvision names MNIST's classes "0 - zero" and so on.
  if (text.compare(start, 2, "- ") != 0) line.name = unquoted_name(text.substr(start));
  return !line.name.empty();
}

/// Splits "dog 1" or "dog,1".
bool take_trailing_number(ClassLine& line) {
  const std::string text = line.name;
  const size_t gap = text.find_last_of(kColumnGap);
  if (gap == std::string::npos || !is_numeral(text.substr(gap + 1)) || text.size() - gap > kMaxNumberDigits)
    return false;
  line.number = std::stoll(text.substr(gap + 1));
  line.name = unquoted_name(text.substr(0, text.find_last_not_of(kColumnGap, gap) + 1));
  return !line.name.empty();
}

/// In order of number. Empty unless every line has a number. The number is part of the name where the rest
/// repeats, as in "1 euro" and "2 euro".
ClassLines numbered_lines(std::span<const ClassLine> lines, bool (*take_number)(ClassLine&)) {
  ClassLines numbered(lines.begin(), lines.end());
  std::set<std::string> names;
  for (ClassLine& line : numbered) {
    if (line.is_quoted || line.is_known || !take_number(line)) return {};
    names.insert(line.name);
  }
  if (4 * names.size() <= 3 * numbered.size() || (numbered.size() == 1 && numbered.front().number != 0))
    return {};
  std::ranges::stable_sort(numbered, {}, &ClassLine::number);
  return numbered;
}

bool count_without_gaps(const ClassLines& numbered) {
  const auto skips = [](const ClassLine& line, const ClassLine& next) {
    return next.number != line.number + 1;
  };
  return !numbered.empty() && numbered.front().number <= 1 &&
         std::ranges::adjacent_find(numbered, skips) == numbered.end();
}

/// The classes in order of their numbers, or none if the lines have no numbers.
ClassLines in_order_of_number(std::span<const ClassLine> lines) {
  for (const auto take_number : {&take_leading_number, &take_trailing_number}) {
    ClassLines numbered = numbered_lines(lines, take_number);
    if (count_without_gaps(numbered)) return numbered;
  }
  return {};
}

/// "Boeing 737" is a name, but "cat,17" is a row of a table.
void refuse_other_numbers(const ClassLines& lines) {
  const bool is_table = std::ranges::all_of(lines, [](const ClassLine& line) {
    return line.name.find_first_of(kColumnMarks) != std::string::npos;
  });
  if (!numbered_lines(lines, &take_leading_number).empty() ||
      (is_table && !numbered_lines(lines, &take_trailing_number).empty()))
    lines.front().refuse(
        "has a number as every line does, but the numbers do not count the classes one by one; number the "
        "classes from 0");
}

std::set<std::string> title_words(const ClassLine& line) {
  return absl::StrSplit(case_folded(line.name), absl::ByAnyChar(" \t_-,;:#[]()"), absl::SkipEmpty());
}

enum class TitleLikeness : uint8_t { kName, kEither, kTitle };

/// Judges the first of two or more lines by its words. "price labels" is a name above "brand labels".
TitleLikeness likeness_by_words(const ClassLines& lines) {
  static const std::set<std::string> kOnlyInTitles = {"classes", "categories", "classname", "classnames"};
  static const std::set<std::string> kUsualInTitles = {"labels", "names", "list", "dataset"};
  static const std::set<std::string> kAlsoInNames = {"class", "label", "name", "category", "of", "id"};
  std::set<std::string> words = title_words(lines.front());
  const auto among = [&](const std::set<std::string>& kind) {
    return std::ranges::count_if(words, [&](const std::string& word) { return kind.contains(word); });
  };
  if (!words.empty() &&
      among(kOnlyInTitles) + among(kUsualInTitles) + among(kAlsoInNames) == std::ssize(words))
    return words.size() > 1 || among(kOnlyInTitles) > 0 ? TitleLikeness::kTitle : TitleLikeness::kEither;
  for (const ClassLine& line : std::span(lines).subspan(1)) {
    for (const std::string& word : title_words(line)) words.erase(word);
  }
  return among(kOnlyInTitles) + among(kUsualInTitles) > 0 ? TitleLikeness::kEither : TitleLikeness::kName;
}

/// Whether the only gap in the file sets one line, or a few phrases, apart from a longer list.
bool starts_with_heading(const ClassLines& lines) {
  const auto list = std::ranges::find(lines.begin() + 1, lines.end(), true, &ClassLine::follows_gap);
  const std::span heading(lines.begin(), list);
  const auto is_phrase = [](const ClassLine& line) { return line.name.find(' ') != std::string::npos; };
  return std::ranges::count(list, lines.end(), true, &ClassLine::follows_gap) == 1 &&
         2 * heading.size() < lines.size() &&
         (heading.size() == 1 || std::ranges::all_of(heading, is_phrase));
}

TitleLikeness likeness_of_first(const ClassLines& lines) {
  if (lines.size() < 2 || lines.front().is_known) return TitleLikeness::kName;
  const std::span rest = std::span(lines).subspan(1);
  const auto ends_with_colon = [](const ClassLine& line) {
    return line.name.size() > 1 && line.name.ends_with(':');
  };
  if (ends_with_colon(lines.front()) && std::ranges::none_of(rest, ends_with_colon))
    return TitleLikeness::kTitle;
  const TitleLikeness by_words = likeness_by_words(lines);
  if (by_words == TitleLikeness::kTitle) return by_words;
  const ClassLines numbered = in_order_of_number(rest);
  const bool heads_numbers = numbered.size() > 1 && in_order_of_number(lines).empty();
  // Above classes that count from 1, the line may be class 0.
  if (heads_numbers) return numbered.front().number == 0 ? TitleLikeness::kTitle : TitleLikeness::kEither;
  return starts_with_heading(lines) ? TitleLikeness::kEither : by_words;
}

void drop_titles(ClassLines& lines) {
  constexpr int kMaxTitles = 3;
  for (size_t i = 1; i < lines.size(); ++i)
    lines[i].follows_gap = lines[i].follows_gap || is_underline(lines[i - 1]);
  std::erase_if(lines, is_decoration);
  if (lines.size() > 1 && (lines.front().name.starts_with('[') || lines.front().name.ends_with('{')) &&
      (lines.back().name.ends_with(']') || lines.back().name.ends_with('}')))
    lines.front().refuse("opens a list in brackets; write only a name on each line");
  for (int title = 0; title < kMaxTitles; ++title) {
    const TitleLikeness likeness = likeness_of_first(lines);
    if (likeness == TitleLikeness::kName) return;
    if (likeness == TitleLikeness::kEither)
      lines.front().refuse("could be a title or a class; remove the line if it is a title");
    lines.erase(lines.begin());
  }
}

}  // namespace

NamedClasses parse_class_file(std::string_view text, bool is_plain,
                              const std::vector<std::string>& known_names) {
  ClassLines lines = class_lines(text, known_names);
  if (!is_plain) drop_titles(lines);
  if (lines.empty()) throw InputError("it names no class; give one on each line");

  NamedClasses classes;
  if (ClassLines numbered = is_plain ? ClassLines() : in_order_of_number(lines); !numbered.empty()) {
    lines = std::move(numbered);
    classes.first_number = static_cast<int>(lines.front().number);
  } else if (!is_plain) {
    refuse_other_numbers(lines);
  }
  std::set<std::string> seen;
  for (const ClassLine& line : lines) {
    if (!seen.insert(classes.names.emplace_back(line.name)).second)
      throw InputError(
          concat("line ", line.line, ": '", line.name, "' is there twice; each class needs its own name"));
  }
  return classes;
}

}  // namespace dtengine
