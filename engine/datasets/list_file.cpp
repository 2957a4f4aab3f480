// The layout is worked out from the first lines: the delimiter is the one that leaves the most rows with an
// image's name in a field of its own.
#include "engine/datasets/list_file.h"

#include <simdjson.h>

#include <algorithm>
#include <map>
#include <set>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/datasets/delimited_text.h"
#include "engine/images/file_kinds.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

using Fields = std::vector<std::string_view>;
using Visitor = std::function<void(const ListRow&)>;

constexpr size_t kSampleLines = 200;
constexpr std::string_view kZclsDelimiter = ",,";

struct SampleRow {
  int64_t line = 0;
  std::vector<std::string> fields;

  size_t filled() const { return fields.size() - std::ranges::count(fields, ""); }
  size_t image_column() const { return std::ranges::find_if(fields, has_image_extension) - fields.begin(); }
  bool names_image() const { return filled() >= 2 && image_column() < fields.size(); }
};

/// Between blanks, names and labels may have blanks of their own: the image's name ends with its extension.
class RowSplitter {
 public:
  explicit RowSplitter(std::string_view delimiter) : by_blanks_(delimiter == " "), splitter_(delimiter) {}

  const Fields& split(std::string_view line) {
    const Fields& fields = splitter_.split(line);
    if (!by_blanks_ || fields.size() <= 2 || line.find('"') != std::string_view::npos) return fields;
    const auto image = std::ranges::find_if(fields, has_image_extension);
    if (image == fields.end()) return fields;
    const std::string_view first = image + 1 == fields.end() ? fields.front() : *image;
    // A field that was in single quotes is not part of the line.
    if (std::less()(first.data(), line.data()) || std::less()(line.data() + line.size(), first.data()))
      return fields;
    const size_t cut = first.data() + first.size() - line.data();
    return rejoined_ = {trimmed(line.substr(0, cut)), trimmed(line.substr(cut))};
  }

 private:
  bool by_blanks_;
  FieldSplitter splitter_;
  Fields rejoined_;
};

std::vector<SampleRow> sample_rows(std::string_view text, std::string_view delimiter) {
  std::vector<SampleRow> rows;
  RowSplitter splitter(delimiter);
  for (Lines lines(text); rows.size() < kSampleLines && lines.next();) {
    const Fields& fields = splitter.split(lines.text());
    if (!fields.empty()) rows.push_back({.line = lines.number(), .fields = {fields.begin(), fields.end()}});
  }
  return rows;
}

std::string_view choose_delimiter(std::string_view text) {
  std::string_view best;
  std::pair<int64_t, int64_t> best_counts;
  for (const std::string_view delimiter : {"\t", kZclsDelimiter.data(), ";", ",", "|", " "}) {
    const std::vector<SampleRow> rows = sample_rows(text, delimiter);
    const int64_t with_images = std::ranges::count_if(rows, &SampleRow::names_image);
    const int64_t with_fields =
        std::ranges::count_if(rows, [](const SampleRow& row) { return row.filled() >= 2; });
    // Titles have blanks, so they must not speak for blanks as the delimiter.
    const std::pair<int64_t, int64_t> counts = {
        with_images, with_images > 0 || delimiter == " " ? std::min<int64_t>(with_fields, 1) : with_fields};
    if (counts > best_counts) std::tie(best, best_counts) = std::pair(delimiter, counts);
  }
  if (best.empty()) throw InputError("no line has an image and a label, as in 'cats/1.jpg,cat'");
  return best;
}

bool is_path_title(const std::string& name) {
  const std::string word = plain_word(name);
  return word == "id" || word == "name" ||
         std::ranges::any_of(std::array{"path", "file", "image", "img"}, [&](const char* part) {
           return (word.starts_with(part) || word.ends_with(part)) &&
                  name.find_first_of("0123456789") == std::string::npos;
         });
}

bool is_label_title(const std::string& name) {
  static const std::set<std::string> kTitles = {
      "label",   "labels",   "class",  "classes", "classname",  "labelname",   "classid",
      "labelid", "category", "target", "y",       "categoryid", "categoryname"};
  return kTitles.contains(plain_word(name));
}

class Layout {
 public:
  Layout(std::string_view text, const ListColumns& columns) : delimiter_(choose_delimiter(text)) {
    std::vector<SampleRow> rows = sample_rows(text, delimiter_);
    const auto first = first_data_row(rows, columns);
    first_line_ = first->line;
    for (auto above = rows.begin(); above != first; ++above) {
      const bool is_header =
          above + 1 == first && above->filled() >= 2 && above->fields.size() + 1 >= first->filled();
      if (is_header) {
        header_ = above->fields;
      } else if (!above->fields.front().starts_with('#')) {
        skipped_lines_.push_back(concat("line ", above->line));
      }
    }
    rows.erase(rows.begin(), first);
    if (rows.front().names_image())
      std::erase_if(rows, [](const SampleRow& row) { return !row.names_image(); });
    choose_columns(rows, columns);
  }

  ListFacts read(std::string_view text, const Visitor& visit) const {
    RowSplitter splitter(delimiter_);
    for (Lines lines(text); lines.next();) {
      if (lines.number() < first_line_) continue;
      const Fields& fields = splitter.split(lines.text());
      if (fields.empty() || std::ranges::equal(fields, header_)) continue;
      const auto field = [&](size_t column) { return column < fields.size() ? fields[column] : ""; };
      const ListRow row{.line = lines.number(), .path = field(path_), .label = field(label_)};
      if (fields.front().starts_with('#') && !has_image_extension(row.path)) continue;
      const auto refuse = [&](std::string_view reason) {
        throw InputError(concat("line ", row.line, ", '", lines.text().substr(0, 120), "', ", reason));
      };
      if (fields.size() > width_)
        refuse(concat("has ", fields.size(), " fields, not ", width_, "; put those that hold a '", delimiter_,
                      "' in double quotes"));
      if (row.path.empty() || row.label.empty())
        refuse(concat("has no ", row.path.empty() ? "image" : "label", "; fill it in, or remove the line"));
      visit(row);
    }
    return {.is_from_zcls = delimiter_ == kZclsDelimiter, .skipped_lines = skipped_lines_};
  }

 private:
  /// Where names have no extension, a header is known by its words.
  static std::vector<SampleRow>::iterator first_data_row(std::vector<SampleRow>& rows,
                                                         const ListColumns& columns) {
    auto first = std::ranges::find_if(rows, &SampleRow::names_image);
    if (first != rows.end()) return first;
    const auto header = std::ranges::find_if(rows, [&](const SampleRow& row) {
      return row.filled() >= 2 && std::ranges::any_of(row.fields, [&](const std::string& field) {
               return is_label_title(field) || field == columns.label || field == columns.path ||
                      plain_word(field) == "id";
             });
    });
    first = std::find_if(header == rows.end() ? rows.begin() : header + 1, rows.end(),
                         [](const SampleRow& row) { return row.filled() >= 2; });
    if (first == rows.end()) throw InputError("no line below its header has both an image and a label");
    return first;
  }

  std::string title_of(size_t column) const {
    return column < header_.size() && !header_[column].empty() ? header_[column] : std::to_string(column + 1);
  }

  size_t named_column(const std::string& name, const char* option) const {
    std::vector<std::string> titles;
    for (size_t column = 0; column < width_; ++column) {
      if (plain_word(name) == plain_word(title_of(column)) || name == std::to_string(column + 1))
        return column;
      titles.push_back(title_of(column));
    }
    throw InputError(concat("it has no column '", name, "' for '", option, "'; ", suggest(name, titles)));
  }

  void choose_columns(const std::vector<SampleRow>& rows, const ListColumns& columns) {
    std::map<size_t, int> widths;
    for (const SampleRow& row : rows) ++widths[row.fields.size()];
    width_ =
        std::max(std::ranges::max_element(widths, {}, [](const auto& entry) { return entry.second; })->first,
                 header_.size());

    if (columns.path) {
      path_ = named_column(*columns.path, "path_column");
    } else if (rows.front().names_image()) {
      path_ = std::ranges::min(rows, {}, &SampleRow::image_column).image_column();
    } else {
      const auto titled = std::ranges::find_if(header_, is_path_title);
      path_ = titled == header_.end() ? 0 : titled - header_.begin();
    }
    label_ = columns.label ? named_column(*columns.label, "label_column") : guess_label_column(rows);
  }

  size_t guess_label_column(const std::vector<SampleRow>& rows) const {
    std::vector<size_t> used;
    std::vector<size_t> titled;
    for (size_t column = 0; column < width_; ++column) {
      // A column without a title, beside others that have one, is a data frame's index.
      const bool is_index = column < header_.size() && header_[column].empty();
      const bool is_used = std::ranges::any_of(rows, [&](const SampleRow& row) {
        return column < row.fields.size() && !row.fields[column].empty();
      });
      if (column == path_ || is_index || !is_used) continue;
      used.push_back(column);
      if (is_label_title(title_of(column))) titled.push_back(column);
    }
    const std::vector<size_t>& candidates = titled.empty() ? used : titled;
    if (candidates.size() == 1) return candidates.front();
    if (candidates.empty()) throw InputError("it has no column of labels; add one, as in 'cats/1.jpg,cat'");
    std::vector<std::string> titles(candidates.size());
    std::ranges::transform(candidates, titles.begin(), [this](size_t column) { return title_of(column); });
    throw InputError(
        concat("any of the columns ", join(titles), " could hold the labels; set 'label_column'"));
  }

  std::string_view delimiter_;
  int64_t first_line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> skipped_lines_;
  size_t width_ = 0;
  size_t path_ = 0;
  size_t label_ = 0;
};

/// ZCls's form: {"class": ["path", ...], ...}.
ListFacts parse_json(std::string& text, const Visitor& visit) {
  ListFacts facts{.is_from_zcls = true};
  try {
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document = parser.iterate(simdjson::pad(text));
    for (auto entry : document.get_object()) {
      const std::string name = facts.class_names.emplace_back(trimmed(entry.unescaped_key().value()));
      for (auto path : entry.value().get_array())
        visit({.path = trimmed(path.get_string().value()), .label = name});
    }
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  } catch (const simdjson::simdjson_error& error) {
    throw InputError(concat(R"(it is not JSON of the form {"class": ["image", ...], ...})",
                            facts.class_names.empty() ? "" : ", at '" + facts.class_names.back() + "'", " (",
                            error.what(), ")"));
  }
  return facts;
}

}  // namespace

ListFacts parse_list(std::string bytes, const ListColumns& columns, const Visitor& visit) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    throw InputError("it is a spreadsheet or an archive; save it as CSV");
  if (bytes.starts_with("\x1F\x8B")) throw InputError("it is compressed; unpack it");
  std::string text = as_utf8(std::move(bytes));
  if (text.find('\0') != std::string::npos) throw InputError("it is not a text file");
  const std::string_view content = trimmed(text);
  if (content.starts_with('{') || (content.starts_with('[') && content.ends_with(']')))
    return parse_json(text, visit);
  return Layout(text, columns).read(text, visit);
}

}  // namespace dtengine
