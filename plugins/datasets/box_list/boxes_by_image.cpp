#include "plugins/datasets/box_list/boxes_by_image.h"

#include "dtengine/error.h"
#include "dtengine/io/delimited_text.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/unicode.h"
#include "plugins/datasets/box_list/box_columns.h"

namespace dtengine {
namespace {

/// Nothing if the line has another form. The image's name may have blanks, so the boxes are taken from the
/// end.
std::optional<ListedImage> image_with_boxes(std::string_view line) {
  ListedImage image;
  FieldSplitter splitter(",");
  while (!has_image_extension(line)) {
    const size_t blank = line.find_last_of(" \t");
    const std::vector<std::string_view>& cells = splitter.split(line.substr(blank + 1));
    if (blank == std::string_view::npos || cells.size() != 5) return std::nullopt;
    std::array<double, 4> corners{};
    for (size_t i = 0; i < corners.size(); ++i) {
      const std::optional<double> number = number_in_cell(cells[i]);
      if (!number) return std::nullopt;
      corners.at(i) = *number;
    }
    image.shapes.push_back({.label = std::string(cells[4]), .box = box_of(corners, BoxFormat::kCorners)});
    line = trimmed(line.substr(0, blank));
  }
  std::ranges::reverse(image.shapes);
  image.path = line;
  return image;
}

/// PaddleClas writes an image's five classes as "0,1,0,0,0".
bool may_be_flags_of_classes(const ListedShape& shape) {
  const Box box = shape.box.value_or(Box());
  return std::ranges::all_of(std::array{box.left, box.top, box.right, box.bottom},
                             [](double number) { return number == 0 || number == 1; });
}

}  // namespace

bool starts_like_boxes_by_image(std::string_view start) {
  for (Lines lines(start); lines.next();) {
    if (trimmed(lines.text()).empty()) continue;
    const std::optional<ListedImage> image = image_with_boxes(trimmed(lines.text()));
    if (!image || !std::ranges::all_of(image->shapes, may_be_flags_of_classes)) return image.has_value();
  }
  return false;
}

AnnotationFile parse_boxes_by_image(std::string_view text) {
  AnnotationFile file;
  for (Lines lines(text); lines.next();) {
    if (trimmed(lines.text()).empty()) continue;
    std::optional<ListedImage> image = image_with_boxes(trimmed(lines.text()));
    if (!image)
      throw InputError(
          concat("line ", lines.number(), ": it is not an image and its boxes, as in 'a.jpg 2,5,12,15,0'"));
    file.images.push_back(std::move(*image));
  }
  return file;
}

}  // namespace dtengine
