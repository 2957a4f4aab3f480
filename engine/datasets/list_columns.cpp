#include "engine/datasets/list_columns.h"

#include <algorithm>
#include <array>
#include <map>

#include <set>
#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/datasets/list_labels.h"
#include "engine/datasets/split_names.h"
#include "engine/images/file_kinds.h"

namespace dtengine {
namespace {

bool is_one_of(const std::string& title, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, plain_word(title)) > 0;
}

/// Names that a column of labels has in one field or another. They count where none has a plainer title.
bool is_likely_label_title(const std::string& title) {
  return is_one_of(title, {"choice", "cls", "classlabel", "classidx", "classindex", "labelidx", "gt",
                           "groundtruth", "tag", "tags", "species", "breed", "diagnosis", "dx"});
}

bool is_bookkeeping_title(const std::string& title) {
  return is_one_of(title, {"width", "height", "note", "notes", "remarks", "comment", "comments"}) ||
         is_path_title(title);
}

bool is_true(std::string_view text) {
  return label_number(text) == 1 || lower_case(text) == "true";
}

bool is_false(std::string_view text) {
  return label_number(text) == 0 || lower_case(text) == "false";
}

template <class Test>
bool holds_only(const std::vector<SampleRow>& rows, size_t column, const Test& test) {
  return std::ranges::all_of(rows, [&](const SampleRow& row) { return test(row.field(column)); });
}

}  // namespace

size_t SampleRow::filled() const {
  return fields.size() - std::ranges::count(fields, "");
}

size_t SampleRow::image_column() const {
  return std::ranges::find_if(fields, has_image_extension) - fields.begin();
}

bool is_path_title(const std::string& title) {
  const std::string word = plain_word(title);
  return is_one_of(title, {"id", "name", "fname", "url", "idcode"}) ||
         std::ranges::any_of(std::array{"path", "file", "image", "img", "photo", "picture"},
                             [&](const char* part) {
                               return (word.starts_with(part) || word.ends_with(part)) &&
                                      title.find_first_of("0123456789") == std::string::npos;
                             });
}

bool is_label_title(const std::string& title) {
  return is_one_of(title, {"label", "labels", "class", "classes", "classname", "labelname", "classid",
                           "labelid", "category", "target", "y", "categoryid", "categoryname"});
}

Columns::Columns(std::vector<std::string> header, const std::vector<SampleRow>& rows,
                 const ListColumns& named)
    : header_(std::move(header)) {
  std::map<size_t, int> widths;
  for (const SampleRow& row : rows) ++widths[row.fields.size()];
  width_ =
      std::max(std::ranges::max_element(widths, {}, [](const auto& entry) { return entry.second; })->first,
               header_.size());

  path_ = named.path ? named_column(*named.path, "path_column") : guess_path_column(rows);
  if (named.label) labels_ = {named_column(*named.label, "label_column")};
  split_ = named.split ? named_column(*named.split, "split_column") : guess_split_column(rows);
  split_marks_validation_ = split_ && is_one_of(title_of(*split_), {"isvalid", "isval", "isvalidation"});
  if (!named.label) labels_ = guess_label_columns(rows);
}

ListRow Columns::read(const std::vector<std::string_view>& fields) const {
  const auto field = [&](size_t column) { return column < fields.size() ? fields[column] : ""; };
  ListRow row{.path = field(path_), .label = labels_.size() == 1 ? field(labels_.front()) : ""};
  if (split_)
    row.split = !split_marks_validation_ ? field(*split_) : is_true(field(*split_)) ? "val" : "train";
  if (labels_.size() == 1) return row;
  flags_.clear();
  for (const size_t column : labels_) {
    if (!is_true(field(column)) && !is_false(field(column)))
      throw InputError(concat("must have a 0 or a 1 under '", title_of(column),
                              "', as each column is a class; or set 'label_column'"));
    flags_ += is_true(field(column)) ? '1' : '0';
  }
  row.label = flags_;
  return row;
}

std::vector<std::string> Columns::class_titles() const {
  std::vector<std::string> titles(labels_.size() > 1 ? labels_.size() : 0);
  for (size_t i = 0; i < titles.size(); ++i) titles[i] = composed(title_of(labels_[i]));
  return titles;
}

std::string Columns::title_of(size_t column) const {
  return column < header_.size() && !header_[column].empty() ? header_[column] : std::to_string(column + 1);
}

size_t Columns::named_column(const std::string& name, const char* option) const {
  std::vector<std::string> titles;
  for (size_t column = 0; column < width_; ++column) {
    if (plain_word(name) == plain_word(title_of(column)) || name == std::to_string(column + 1)) return column;
    titles.push_back(title_of(column));
  }
  throw InputError(concat("it has no column '", name, "' for '", option, "'; ", suggest(name, titles)));
}

size_t Columns::guess_path_column(const std::vector<SampleRow>& rows) const {
  if (rows.front().names_image()) return std::ranges::min(rows, {}, &SampleRow::image_column).image_column();
  auto titled = std::ranges::find_if(header_, [](const std::string& title) {
    return is_path_title(title) && !is_one_of(title, {"id", "name"});
  });
  if (titled == header_.end()) titled = std::ranges::find_if(header_, is_path_title);
  return titled == header_.end() ? 0 : titled - header_.begin();
}

std::optional<size_t> Columns::guess_split_column(const std::vector<SampleRow>& rows) const {
  for (size_t column = 0; width_ > 2 && column < width_; ++column) {
    const std::string title = title_of(column);
    if (column == path_ || std::ranges::count(labels_, column) > 0 || is_label_title(title)) continue;
    if (is_one_of(title, {"split", "splits", "subset", "partition", "isvalid", "isval", "isvalidation"}) ||
        holds_only(rows, column, [](const std::string& field) { return usual_split(field).has_value(); }))
      return column;
  }
  return std::nullopt;
}

std::vector<size_t> Columns::guess_label_columns(const std::vector<SampleRow>& rows) const {
  std::vector<size_t> candidates;
  for (size_t column = 0; column < width_; ++column) {
    // A column without a title, beside others that have one, is a data frame's index.
    const bool is_index = column < header_.size() && header_[column].empty();
    if (column != path_ && column != split_ && !is_index &&
        !holds_only(rows, column, [](const std::string& field) { return field.empty(); }))
      candidates.push_back(column);
  }
  if (candidates.empty()) throw InputError("it has no column of labels; add one, as in 'cats/1.jpg,cat'");
  const auto narrow = [&](const auto& fits) {
    const auto fails = [&](size_t column) { return !fits(title_of(column)); };
    if (!std::ranges::all_of(candidates, fails)) std::erase_if(candidates, fails);
  };
  narrow(is_label_title);
  narrow(is_likely_label_title);
  // Among columns of 0 and 1, one that is called "photo" is a class too. A stray cell is named when it is
  // read.
  const auto is_class_column = [&](size_t column) {
    const auto flags = std::ranges::count_if(rows, [&](const SampleRow& row) {
      return is_true(row.field(column)) || is_false(row.field(column));
    });
    return header_.size() == width_ && !is_label_title(title_of(column)) && 5 * flags >= 4 * std::ssize(rows);
  };
  narrow([](const std::string& title) { return !is_one_of(title, {"id", "index", "idx", "unnamed0"}); });
  if (!std::ranges::all_of(candidates, is_class_column)) narrow(std::not_fn(is_bookkeeping_title));
  if (candidates.size() == 1) return candidates;
  std::vector<std::string> titles(candidates.size());
  std::ranges::transform(candidates, titles.begin(), [this](size_t column) { return title_of(column); });
  if (std::set(titles.begin(), titles.end()).size() < titles.size())
    throw InputError(concat("the row above the first image gives the columns the titles ", join(titles),
                            "; put one row of distinct titles there, or set 'label_column'"));
  if (std::ranges::all_of(candidates, is_class_column)) return candidates;
  throw InputError(concat("any of the columns ", join(titles), " could hold the labels; set 'label_column'"));
}

}  // namespace dtengine
