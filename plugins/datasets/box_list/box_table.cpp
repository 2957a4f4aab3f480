#include "plugins/datasets/box_list/box_table.h"

#include <absl/strings/str_split.h>

#include <unordered_map>

#include "dtengine/error.h"
#include "dtengine/io/delimited_text.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/unicode.h"
#include "plugins/datasets/box_list/boxes_by_image.h"
#include "plugins/datasets/common/folder_tree.h"
#include "plugins/datasets/label_studio/label_studio_table.h"

namespace dtengine {
namespace {

using TableRow = std::vector<std::string>;

struct BoxTableStart {
  std::string_view delimiter;
  TableRow header;
  int64_t header_line = 0;  ///< The rows start after it.
  int64_t box_rows = 0;     ///< Without a header, how many of the first lines have a box.
};

TableRow cells_in(std::string_view line, FieldSplitter& splitter) {
  const std::vector<std::string_view>& fields = splitter.split(line);
  return {fields.begin(), fields.end()};
}

/// Titles may stand above the header. `named` is the title of one of the box's columns, if the user gives it.
std::optional<BoxTableStart> start_of_box_table(std::string_view text, const std::string& named = "") {
  constexpr int64_t kMaxLinesTried = 30;
  for (const std::string_view delimiter : {"\t", ";", ",", "|", " "}) {
    BoxTableStart start{.delimiter = delimiter};
    FieldSplitter splitter(delimiter);
    int64_t other_rows = 0;
    for (Lines lines(text); lines.next() && lines.number() <= kMaxLinesTried;) {
      TableRow row = cells_in(lines.text(), splitter);
      const bool has_named = !named.empty() && !number_in_cell(named) && std::ranges::count(row, named) > 0;
      if (row.size() > 1 && (has_named || !titled_box_columns(row).empty()))
        return BoxTableStart{.delimiter = delimiter, .header = std::move(row), .header_line = lines.number()};
      if (is_row_with_a_box(row) || (number_in_cell(named) && row.size() > 4)) {
        ++start.box_rows;
      } else if (row.size() > 1) {
        ++other_rows;
      }
    }
    if (start.box_rows > 0 && other_rows == 0) return start;
  }
  return std::nullopt;
}

bool is_blank_cell(std::string_view cell) {
  const std::string word = plain_word(cell);
  return word.empty() || word == "nan" || word == "na" || word == "null" || word == "none";
}

/// Nothing for a row that only names an image.
std::optional<Box> numbers_in_row(const TableRow& row, const BoxColumns& columns) {
  TableRow cells;
  for (const size_t column : columns.box) cells.push_back(column < row.size() ? row[column] : "");
  if (std::ranges::all_of(cells, is_blank_cell)) return std::nullopt;
  if (cells.size() == 1) {
    const std::string all = cells.front();
    cells = absl::StrSplit(all, absl::ByAnyChar("[](),; "), absl::SkipEmpty());
    if (cells.size() != 4)
      throw InputError(concat("the box '", all.substr(0, 60), "' does not have four numbers"));
  }
  const auto number = [&](size_t i) {
    if (const std::optional<double> value = number_in_cell(cells[i])) return *value;
    throw InputError(cells[i].empty() ? "a number of the box is missing; complete the line"
                                      : concat("'", cells[i].substr(0, 60), "' is not a number"));
  };
  return Box{number(0), number(1), number(2), number(3)};
}

std::optional<Size> size_in_row(const TableRow& row, const BoxColumns& columns) {
  const auto side = [&](std::optional<size_t> column) {
    const double length = column && *column < row.size() ? number_in_cell(row[*column]).value_or(0) : 0;
    return length >= 1 && length <= Image::kMaxPixels ? static_cast<int>(length) : 0;
  };
  const Size size{.height = side(columns.image_height), .width = side(columns.image_width)};
  return size.height > 0 && size.width > 0 ? std::optional(size) : std::nullopt;
}

class BoxRows {
 public:
  explicit BoxRows(BoxTable& table) : table_(table) {}

  void add(const TableRow& row) {
    const BoxColumns& columns = table_.columns;
    const auto cell = [&](std::optional<size_t> column) {
      return column && *column < row.size() ? row[*column] : "";
    };
    const std::string path = cell(columns.path);
    if (path.empty()) throw InputError("it names no image; complete the line, or remove it");
    std::vector<ListedImage>& images = table_.file.images;
    if (!images.empty() && has_image_extension(images.front().path) && extension_of(path).empty())
      throw InputError(concat("'", path.substr(0, 60),
                              "' has no extension, unlike the first image; complete the line, or remove it"));
    const auto [known, is_new] = indices_.try_emplace(path, images.size());
    if (is_new)
      images.push_back({.path = path, .size = size_in_row(row, columns), .split = cell(columns.split)});
    ListedImage& image = images[known->second];
    if (image.split != cell(columns.split)) {
      throw InputError(concat("it puts ", path, " in the split '", cell(columns.split),
                              "', and an earlier line in '", image.split,
                              "'; give all boxes of an image one split"));
    }
    const std::optional<Box> numbers = numbers_in_row(row, columns);
    if (!numbers) return;
    std::string label = columns.label ? cell(columns.label) : "object";
    if (label.empty()) throw InputError("it has a box but no class; complete the line");
    if (label.ends_with(".0") && number_in_cell(label))
      label.resize(label.size() - 2);  // As pandas writes it.
    image.shapes.push_back({.label = std::move(label), .box = numbers});
  }

 private:
  BoxTable& table_;
  std::unordered_map<std::string, size_t> indices_;
};

Box box_in_format(const Box& numbers, BoxFormat format) {
  return box_of({numbers.left, numbers.top, numbers.right, numbers.bottom}, format);
}

/// How many of some boxes are empty or reach past their image, in each format.
std::map<BoxFormat, int64_t> misfits_of_formats(const AnnotationFile& file, bool has_shares, int64_t& tried,
                                                const std::function<std::optional<Size>(size_t)>& size_of) {
  constexpr size_t kMaxImagesTried = 64;
  const double slack = has_shares ? 0.01 : 2;
  std::map<BoxFormat, int64_t> misfits;
  const size_t count = std::min(file.images.size(), kMaxImagesTried);
  for (size_t i = 0; i < count; ++i) {
    const size_t index = i * file.images.size() / count;
    const ListedImage& image = file.images[index];
    const Size size = has_shares   ? Size{1, 1}
                      : image.size ? *image.size
                                   : size_of(index).value_or(Size{INT32_MAX, INT32_MAX});
    for (const ListedShape& shape : image.shapes) {
      ++tried;
      for (const auto& [name, format] : box_formats()) {
        const Box box = box_in_format(shape.box.value_or(Box()), format);
        if (box.is_empty() || std::min(box.left, box.top) < -slack || box.right > size.width + slack ||
            box.bottom > size.height + slack)
          ++misfits[format];
      }
    }
  }
  return misfits;
}

BoxFormat evident_box_format(const AnnotationFile& file, const BoxColumns& columns, bool has_shares,
                             const std::function<std::optional<Size>(size_t)>& size_of) {
  std::vector<BoxFormat> formats = columns.formats;
  if (formats.size() == 1) return formats.front();
  int64_t tried = 0;
  std::map<BoxFormat, int64_t> misfits = misfits_of_formats(file, has_shares, tried, size_of);
  int64_t fewest = tried;
  for (const BoxFormat format : formats) fewest = std::min(fewest, misfits[format]);
  // Any data has a few faulty boxes.
  std::erase_if(formats, [&](BoxFormat format) { return misfits[format] > (2 * fewest) + (tried / 50); });
  // Shares come from YOLO's centres as often as from corners.
  const bool is_usual = columns.has_usual_format && !has_shares && formats.front() == columns.formats.front();
  if (formats.size() == 1 || is_usual || tried == 0) return formats.front();
  std::vector<std::string> lines;
  lines.reserve(formats.size());
  for (const BoxFormat format : formats) lines.push_back("'box_format: " + name_of_box_format(format) + "'");
  throw InputError(
      concat("its boxes fit their images in more than one format; add one of ", join(lines),
             ", where xywh is a corner and a size, xyxy two corners, and cxcywh a centre and a size"));
}

}  // namespace

bool starts_like_box_table(std::string_view start) {
  start = start.substr(0, start.find_last_of("\r\n"));  // The last line may be cut.
  if (has_label_studio_regions(start)) return false;
  if (starts_like_boxes_by_image(start)) return true;
  const std::optional<BoxTableStart> table = start_of_box_table(start);
  if (!table || table->header.empty()) return table.has_value();
  // A title such as "box" may also be a class, or a word of a sentence.
  const BoxColumns columns{.box = titled_box_columns(table->header)};
  FieldSplitter splitter(table->delimiter);
  for (Lines lines(start); lines.next();) {
    try {
      if (numbers_in_row(cells_in(lines.text(), splitter), columns)) return true;
    } catch (const InputError&) {
      continue;
    }
  }
  return false;
}

BoxTable parse_box_table(std::string_view text, const NamedBoxColumns& named) {
  if (named.box.empty() && !named.path && !named.label && starts_like_boxes_by_image(text))
    return {.file = parse_boxes_by_image(text), .columns = {.formats = {BoxFormat::kCorners}}};
  const std::optional<BoxTableStart> start =
      start_of_box_table(text, named.box.empty() ? "" : named.box.front());
  if (!start) {
    throw InputError(
        "it has no header that names a box, as 'xmin,ymin,xmax,ymax' does; list the four columns "
        "as 'box_columns'");
  }
  FieldSplitter splitter(start->delimiter);
  const auto for_each_row = [&](const auto& visit) {
    for (Lines lines(text); lines.next();) {
      const TableRow row = cells_in(lines.text(), splitter);
      // Files that were joined repeat their header.
      if (lines.number() <= start->header_line || row.empty() || row == start->header) continue;
      if (!visit(row, lines)) return;
    }
  };
  // The fullest of the first rows shows what the columns hold.
  TableRow fullest;
  for_each_row([&](const TableRow& row, const Lines& lines) {
    if (row.size() > fullest.size()) fullest = row;
    return lines.number() < start->header_line + 100;
  });
  BoxTable table{.columns = find_box_columns(start->header, fullest, named)};
  BoxRows rows(table);
  for_each_row([&](const TableRow& row, const Lines& lines) {
    try {
      // An image without objects has empty cells, or in some tables a name alone.
      if (row.size() == 1 && lines.text().find(start->delimiter) == std::string_view::npos &&
          !has_image_extension(row.front()))
        throw InputError(concat("'", row.front().substr(0, 60),
                                "' is no row of the table; complete the line, or remove it"));
      rows.add(row);
    } catch (...) {
      rethrow_with_context(concat("line ", lines.number()));
    }
    return true;
  });
  return table;
}

BoxFormat settle_boxes(AnnotationFile& file, const BoxColumns& columns, std::optional<BoxFormat> format,
                       const std::function<std::optional<Size>(size_t)>& size_of) {
  double largest = 0;
  for (const ListedImage& image : file.images) {
    for (const ListedShape& shape : image.shapes) {
      const Box numbers = shape.box.value_or(Box());
      largest = std::max({largest, numbers.left, numbers.top, numbers.right, numbers.bottom});
    }
  }
  const bool has_shares = largest <= 1.1;
  const BoxFormat meaning = format ? *format : evident_box_format(file, columns, has_shares, size_of);
  for (ListedImage& image : file.images) {
    image.has_shares = has_shares;
    for (ListedShape& shape : image.shapes) shape.box = box_in_format(shape.box.value_or(Box()), meaning);
  }
  return meaning;
}

}  // namespace dtengine
