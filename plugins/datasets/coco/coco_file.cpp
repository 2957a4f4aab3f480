#include "plugins/datasets/coco/coco_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <sstream>

#include "dtengine/error.h"
#include "dtengine/io/box_repairs.h"
#include "dtengine/io/unicode.h"
#include "plugins/datasets/coco/coco_outline_reader.h"

namespace dtengine {
namespace coco_json {
namespace {

void collect_numbers(json::value value, std::vector<double>& numbers, int depth = 0) {
  if (is_absent(value)) {
    numbers.push_back(NAN);
  } else if (value.type() == Type::array && depth < 2) {
    for (json::value item : value.get_array()) collect_numbers(item, numbers, depth + 1);
  } else if (value.type() == Type::string && depth == 0) {
    std::string text(value.get_string().value());
    std::ranges::replace_if(
        text, [](char letter) { return letter == '[' || letter == ']' || letter == ','; }, ' ');
    std::istringstream stream(text);
    numbers.assign(std::istream_iterator<double>(stream), {});
  } else {
    numbers.push_back(number(value));
  }
}

/// From {"x": ..., "width": ...} or {"xmin": ..., "xmax": ...}, as left, top, width and height.
std::vector<double> named_box_numbers(json::object box) {
  std::map<std::string, double> given;
  for_each_field(box,
                 [&](std::string_view key, json::value value) { given[plain_word(key)] = number(value); });
  const auto any = [&](std::initializer_list<const char*> names) -> std::optional<double> {
    const auto* name = std::ranges::find_if(names, [&](const char* each) { return given.contains(each); });
    return name != names.end() ? std::optional(given[*name]) : std::nullopt;
  };
  const double left = required(any({"x", "left", "xmin", "x1"}), "x");
  const double top = required(any({"y", "top", "ymin", "y1"}), "y");
  const auto right = any({"right", "xmax", "x2"});
  const auto bottom = any({"bottom", "ymax", "y2"});
  return {left, top, right ? *right - left : required(any({"width", "w"}), "width"),
          bottom ? *bottom - top : required(any({"height", "h"}), "height")};
}

/// Some are at the annotation's top level, and CVAT's are among its attributes.
void read_flag(std::string_view key, json::value value, CocoAnnotation& annotation,
               bool is_attribute = false) {
  if (key == "occluded" && is_attribute) annotation.is_from_cvat = true;
  if (key == "iscrowd") annotation.is_crowd = annotation.is_crowd || number(value) != 0;
  if (key == "rotation" && value.type() != Type::array) annotation.rotation = number(value);
  if (key == "ignore" || key == "difficult") {
    const std::string word = lower_case(spelling(value));
    annotation.is_ignored =
        annotation.is_ignored || word == "true" || word == "yes" || parsed<double>(word) == 1;
  }
  if (key != "attributes" || is_attribute || value.type() != Type::object) return;
  for_each_field(value.get_object(), [&](std::string_view name, json::value attribute) {
    if (name != "rotation" || attribute.type() == Type::number)
      read_flag(name, attribute, annotation, /*is_attribute=*/true);
  });
}

/// Detectron2's: corners, a corner and a size, or a centre, a size and an angle.
void apply_box_mode(int mode, CocoAnnotation& annotation) {
  if (mode != 0 && mode != 1 && mode != 4)
    throw InputError(concat("its 'bbox_mode' is ", mode, "; give boxes in pixels"));
  annotation.box_format = mode == 0   ? BoxFormat::kCorners
                          : mode == 1 ? BoxFormat::kCornerAndSize
                                      : BoxFormat::kCentreAndSize;
  if (mode == 4) annotation.has_fifth_number = false;
}

class Reader {
 public:
  CocoFile read(json::object root) {
    bool has_images = false;
    for_each_field(root, [&](std::string_view key, json::value list) {
      if (key != "images" && key != "categories" && key != "annotations") return;
      has_images = has_images || key == "images";
      int64_t index = 0;
      for (json::value entry : list.get_array()) read_entry(key, index++, entry);
    });
    if (!has_images) throw InputError("it has no 'images', so it is not a COCO annotation file");
    return std::move(file_);
  }

 private:
  void read_entry(std::string_view list, int64_t index, json::value entry) {
    id_.reset();
    try {
      if (list == "annotations") return read_annotation(entry.get_object());
      return list == "images" ? read_image(entry.get_object()) : read_category(entry.get_object());
    } catch (const std::exception& error) {
      throw InputError(
          concat("entry ", index + 1, id_ ? " (id " + id_text(*id_) + ")" : "", ": ", error.what()));
    }
  }

  void read_image(json::object entry) {
    std::optional<std::string> name;
    Size size;
    for_each_field(entry, [&](std::string_view key, json::value value) {
      if (key == "id") id_ = identifier(value);
      if (key == "file_name" || (!name && (key == "filename" || key == "coco_url"))) name = spelling(value);
      if (key == "height") size.height = side(value);
      if (key == "width") size.width = side(value);
    });
    file_.images.push_back({.id = required(id_, "id"),
                            .file_name = required(name, "file_name"),
                            .size = size.height > 0 && size.width > 0 ? size : Size()});
  }

  void read_category(json::object entry) {
    std::optional<std::string> name;
    std::string parent;
    for_each_field(entry, [&](std::string_view key, json::value value) {
      if (key == "id") id_ = identifier(value);
      if (key == "name") name = composed(spelling(value));
      if (key == "supercategory" && value.type() == Type::string) parent = composed(spelling(value));
    });
    const SourceId id = required(id_, "id");
    file_.categories.push_back(
        {.id = id, .name = name && !name->empty() ? *name : id_text(id), .parent = parent});
  }

  void read_annotation(json::object entry) {
    CocoAnnotation annotation;
    std::optional<SourceId> image;
    std::optional<SourceId> category;
    std::optional<int> mode;
    for_each_field(entry, [&](std::string_view key, json::value value) {
      if (key == "id") id_ = identifier(value);
      if (key == "image_id") image = identifier(value);
      if (key == "category_id") category = identifier(value);
      if (key == "area") annotation.area = number(value);
      if (key == "bbox") read_box(value, annotation);
      if (key == "bbox_mode") mode = static_cast<int>(std::clamp(number(value), -1.0, 9.0));
      if (key == "segmentation") outlines_.read(value, annotation);
      read_flag(key, value, annotation);
    });
    // Converters that go through a table write such a row for each image without objects.
    if (!category && !annotation.box_numbers && annotation.polygons == 0 && annotation.mask < 0) return;
    if (mode) apply_box_mode(*mode, annotation);
    annotation.id = id_;
    annotation.image_id = required(image, "image_id");
    annotation.category_id = required(category, "category_id");
    file_.annotations.push_back(std::move(annotation));
  }

  void read_box(json::value value, CocoAnnotation& annotation) {
    std::vector<double>& numbers = box_numbers_;
    numbers.clear();
    if (value.type() == Type::object) {
      numbers = named_box_numbers(value.get_object());
      annotation.box_format = BoxFormat::kCornerAndSize;
    } else {
      collect_numbers(value, numbers);
    }
    if (numbers.size() == 8) {  // The corners of a rotated box.
      const auto [left, top, right, bottom] = bounds_of_points(numbers);
      numbers = {left, top, right, bottom};
      annotation.box_format = BoxFormat::kCorners;
    }
    if (std::ranges::all_of(numbers, [](double each) { return std::isnan(each); })) return;
    if (numbers.size() != 4 && numbers.size() != 5)
      throw InputError(concat("it has ", numbers.size(), " numbers; give [left, top, width, height]"));
    annotation.box_numbers = {numbers[0], numbers[1], numbers[2], numbers[3]};
    annotation.has_fifth_number = numbers.size() == 5;
    if (annotation.has_fifth_number) annotation.rotation = numbers[4];
  }

  CocoFile file_;
  OutlineReader outlines_{file_.outlines};
  std::optional<SourceId> id_;  ///< Of the entry being read.
  std::vector<double> box_numbers_;
};

bool lie_within_one(const CocoOutlines& outlines) {
  for (uint32_t i = 0; i < outlines.polygon_texts.size(); ++i) {
    const Box box = bounds_of_points(outlines.polygons(i, 1).front());
    if (std::max(box.right, box.bottom) > 1.1) return false;
  }
  return true;
}

}  // namespace
}  // namespace coco_json

void CocoFile::drop_unused_parent_category() {
  if (categories.size() < 2) return;
  const CocoCategory& first = categories.front();
  const SourceId id = comparable(first.id);
  const auto is_child = [&](const CocoCategory& other) { return other.parent == first.name; };
  const auto has_it = [&](const CocoAnnotation& annotation) {
    return comparable(annotation.category_id) == id;
  };
  if (first.parent == "none" && std::all_of(categories.begin() + 1, categories.end(), is_child) &&
      std::ranges::none_of(annotations, has_it))
    categories.erase(categories.begin());
}

CocoFile parse_coco(std::string text) {
  if (trimmed(text).starts_with('['))
    throw InputError("the file is a JSON list, as a file of detection results is; give the annotation file");
  try {
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document document = parser.iterate(simdjson::pad(text));
    CocoFile file = coco_json::Reader().read(document.get_object());
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    file.outlines.are_relative = coco_json::lie_within_one(file.outlines);
    return file;
  } catch (const simdjson::simdjson_error& error) {
    throw InputError(concat("the file is not valid JSON, or is cut short (", error.what(), ")"));
  }
}

SourceId comparable(const SourceId& id) {
  const auto* text = std::get_if<std::string>(&id);
  const std::optional<int64_t> whole = text != nullptr ? coco_json::parsed<int64_t>(*text) : std::nullopt;
  return whole ? SourceId(*whole) : id;
}

std::string id_text(const SourceId& id) {
  return std::visit([](const auto& value) { return concat(value); }, id);
}

}  // namespace dtengine
