#include "engine/drawing/drawing.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dtengine/error.h"
#include "dtengine/io/files.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/unicode.h"
#include "dtengine/text.h"
#include "engine/drawing/label.h"

namespace dtengine {
namespace {

/// Dark enough for white text. Eight hues come in three shades, so that a legend tells 24 classes apart.
Color color_of(int64_t label) {
  static constexpr std::array<Color, 8> kColors = {{{200, 30, 30},
                                                    {20, 110, 200},
                                                    {20, 140, 50},
                                                    {200, 100, 0},
                                                    {140, 50, 180},
                                                    {0, 135, 140},
                                                    {200, 40, 140},
                                                    {115, 115, 0}}};
  const auto number = static_cast<uint64_t>(label);
  Color color = kColors.at(number % kColors.size());
  const uint64_t shade = number / kColors.size() % 3;
  for (uint8_t& level : color)
    level = std::array<int, 3>{level, level * 2 / 5, level + ((UINT8_MAX - level) * 2 / 5)}.at(shade);
  return color;
}

void tint(Image& image, int y, int x, Color color) {
  uint8_t* pixel = image.pixel(y, x);
  for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] + color.at(c)) / 2;
}

/// The `labels` in rows from the bottom left corner. They take at most half of the image, and a count stands
/// for those that do not fit.
void draw_legend(Image& image, const std::vector<int64_t>& labels,
                 const std::vector<std::string>& class_names, int scale) {
  const auto [height, width] = image.size();
  const int row_height = kLabelHeight * scale;
  int top = height - row_height;
  int left = 0;
  for (size_t i = 0; i < labels.size() && top >= height / 2; ++i) {
    const std::string name = class_name_of(labels[i], class_names);
    const int name_width = label_width(name, scale);
    if (left > 0 && left + name_width > width) {
      if (top - row_height < height / 2)
        return draw_label(image, top, left, concat('+', labels.size() - i), {}, scale);
      top -= row_height;
      left = 0;
    }
    draw_label(image, top, left, name, color_of(labels[i]), scale);
    left += name_width;
  }
}

void draw_mark(Image& image, const Mark& mark, const std::vector<std::string>& class_names, int scale) {
  const auto whole = [](double position) { return static_cast<int>(std::lround(position)); };
  const Color color = color_of(mark.label);
  if (mark.is_point()) {
    const auto near = [&](double position) { return whole(std::clamp(position, -1e6, 1e6)); };
    return image.fill(
        {near(mark.box.top) - (2 * scale), near(mark.box.left) - (2 * scale), {4 * scale, 4 * scale}}, color);
  }
  const Box box = mark.box.within(Box::of({.size = image.size()}));
  if (box.is_empty()) return;
  const int top = whole(box.top);
  const int left = whole(box.left);
  const Size size{.height = whole(box.bottom) - top, .width = whole(box.right) - left};
  for (const int y : {top, top + size.height - scale}) image.fill({y, left, {scale, size.width}}, color);
  for (const int x : {left, left + size.width - scale}) image.fill({top, x, {size.height, scale}}, color);
  draw_label(image, std::max(top - (kLabelHeight * scale), 0), left,
             concat(class_name_of(mark.label, class_names), mark.note.empty() ? "" : " ", mark.note), color,
             scale);
}

/// Lines and labels grow with the image, but not so far that they hide the small objects of a large one.
int line_width(Size image, const std::vector<Mark>& marks) {
  const int for_image = 1 + (std::min(image.height, image.width) / 600);
  std::vector<double> sides;
  for (const Mark& mark : marks) {
    if (!mark.box.is_empty()) sides.push_back(std::sqrt(mark.box.area()));
  }
  if (sides.empty()) return for_image;
  std::ranges::sort(sides);
  return static_cast<int>(std::min<double>(for_image, 1 + (sides[sides.size() / 2] / 80)));
}

/// No class becomes the highest index.
template <class Index>
void copy_indices(const Field& map, std::span<Index> indices) {
  map.for_each_part([&](int64_t first, std::span<const float> labels) {
    std::ranges::transform(labels, indices.begin() + first, [](float label) {
      return label < 0 ? std::numeric_limits<Index>::max() : static_cast<Index>(label);
    });
  });
}

}  // namespace

Size fitted_size(Size size, int side) {
  const auto scaled = [&](int length) {
    return std::max<int>(int64_t{length} * side / std::max(size.height, size.width), 1);
  };
  return {.height = scaled(size.height), .width = scaled(size.width)};
}

void draw_class_map(Image& image, const Field& map, const std::vector<std::string>& class_names,
                    int64_t untinted) {
  if (!map.is_defined() || map.size() != image.size()) return;
  const auto is_tinted = [&](int64_t label) { return label >= 0 && label != untinted; };
  std::vector<float> row(image.size().width);
  for (int y = 0; y < image.size().height; ++y) {
    map.read(y * std::ssize(row), row);
    for (int x = 0; x < image.size().width; ++x) {
      if (const auto label = static_cast<int64_t>(row[x]); is_tinted(label))
        tint(image, y, x, color_of(label));
    }
  }
  std::vector<int64_t> labels;
  for (const auto& [value, count] : map.histogram()) {
    if (const auto label = static_cast<int64_t>(value); is_tinted(label)) labels.push_back(label);
  }
  draw_legend(image, labels, class_names, line_width(image.size(), {}));
}

void draw(Image& image, const Drawing& drawing, const std::vector<std::string>& class_names) {
  const int scale = line_width(image.size(), drawing.marks);
  const auto background = std::ranges::find_if(
      class_names, [](const std::string& name) { return plain_word(name) == "background"; });
  draw_class_map(image, drawing.class_map, class_names,
                 background == class_names.end() ? -1 : background - class_names.begin());
  for (const Mark& mark : drawing.marks) {
    for (const Mask::Span& span :
         mark.mask.size() == image.size() ? mark.mask.spans() : std::vector<Mask::Span>()) {
      for (int y = span.top; y < span.bottom; ++y) tint(image, y, span.x, color_of(mark.label));
    }
  }
  for (const Mark& mark : drawing.marks) draw_mark(image, mark, class_names, scale);
  std::istringstream lines(drawing.caption);
  int top = 0;
  for (std::string line; std::getline(lines, line); top += kLabelHeight * scale)
    draw_label(image, top, 0, line, {}, scale);
}

void check_image_name(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension != ".png" && extension != ".jpg" && extension != ".jpeg")
    throw InputError("cannot tell the format for " + display_path(path) + "; end the name with .png or .jpg");
}

void save_image(const fs::path& path, const Image& image) {
  check_image_name(path);
  make_folder(fs::absolute(path).parent_path());
  write_atomically(
      path, lower_case(path.extension().string()) == ".png" ? encode_png(image) : encode_jpeg(image, 92));
}

void save_class_map(const fs::path& path, const Field& map, int64_t classes) {
  make_folder(fs::absolute(path).parent_path());
  if (classes > UINT8_MAX) {
    std::vector<uint16_t> indices(map.count());
    copy_indices<uint16_t>(map, indices);
    return write_atomically(path, encode_deep_png(map.size(), indices));
  }
  Image image(map.size(), 1);
  copy_indices(map, image.bytes());
  write_atomically(path, encode_png(image));
}

bool is_drawing(const fs::path& path) try {
  constexpr size_t kBytesToLookAt = 96;
  return as_text(read_start(path, kBytesToLookAt)).find(kDrawingMark) != std::string_view::npos;
} catch (const InputError&) {
  return false;
}

}  // namespace dtengine
