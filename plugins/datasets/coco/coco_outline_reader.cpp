#include "plugins/datasets/coco/coco_outline_reader.h"

#include <map>

#include "dtengine/io/box_repairs.h"

namespace dtengine {
namespace coco_json {
namespace {

/// Whether it has nothing but the characters of plain numbers, commas and spaces. If so, how many commas.
std::optional<size_t> commas_among_numbers(std::string_view text) {
  uint32_t commas = 0;
  uint8_t has_other = 0;
  // Without branches, so that it becomes vector code.
  for (const char letter : text) {
    commas += static_cast<uint32_t>(letter == ',');
    has_other |= static_cast<uint8_t>(static_cast<uint8_t>(letter - ',') > '9' - ',') &
                 static_cast<uint8_t>(letter != ' ');
  }
  return has_other == 0 ? std::optional<size_t>(commas) : std::nullopt;
}

/// Without the "b'...'" that Python's str() puts round bytes.
std::string run_text(std::string_view written) {
  if (!written.starts_with("b'") || !written.ends_with('\'') || written.size() < 3)
    return std::string(written);
  std::string text(written.substr(2, written.size() - 3));
  for (size_t at = 0; (at = text.find("\\\\", at)) != std::string::npos; ++at) text.erase(at, 1);
  return text;
}

}  // namespace

void OutlineReader::read(json::value value, CocoAnnotation& annotation) {
  if (value.type() == Type::array)
    read_polygons(value.get_array(), annotation);
  else if (value.type() == Type::object)
    read_point_or_runs(value.get_object(), annotation);
  coordinates_.clear();
}

void OutlineReader::read_polygons(json::array list, CocoAnnotation& annotation) {
  annotation.first_polygon = outlines_.polygon_texts.size();
  annotation.polygons = 0;
  for (json::value item : list) {
    if (item.type() == Type::object) {
      read_point_or_runs(item.get_object(), annotation);
      continue;
    }
    if (item.type() != Type::array) {
      coordinates_.push_back(number(item));
      continue;
    }
    json::array polygon = item.get_array();
    if (coordinates_.empty() && keep_as_written(polygon, annotation)) continue;
    const size_t earlier = coordinates_.size();
    for (json::value value : polygon) read_coordinate_or_pair(value, annotation);
    // In a list of pairs, each pair is a point of one polygon.
    if (coordinates_.size() != earlier + 2 || annotation.polygons > 0) end_polygon(annotation);
  }
  end_polygon(annotation);
}

bool OutlineReader::keep_as_written(json::array& polygon, CocoAnnotation& annotation) {
  const std::string_view written = trimmed(polygon.raw_json().value());
  const std::string_view inside = written.substr(1, written.size() - 2);
  const std::optional<size_t> commas = commas_among_numbers(inside);
  if (commas && *commas > 1) {
    add_polygon(inside, *commas + 1, annotation);
    return true;
  }
  polygon.reset().value();
  return false;
}

void OutlineReader::read_coordinate_or_pair(json::value value, CocoAnnotation& annotation) {
  if (value.type() == Type::object) return read_point_or_runs(value.get_object(), annotation);
  if (value.type() != Type::array) return coordinates_.push_back(number(value));
  for (json::value inner : value.get_array()) coordinates_.push_back(number(inner));
}

void OutlineReader::end_polygon(CocoAnnotation& annotation) {
  if (coordinates_.empty()) return;
  std::string text;
  for (const double coordinate : coordinates_) {
    std::array<char, 32> digits{};
    if (!text.empty()) text += ',';
    text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), coordinate).ptr);
  }
  add_polygon(text, coordinates_.size(), annotation);
  coordinates_.clear();
}

void OutlineReader::add_polygon(std::string_view text, size_t count, CocoAnnotation& annotation) {
  if (count < 6) {
    annotation.had_short_polygon = true;
    return;
  }
  if (count % 2 != 0)
    throw InputError(concat("a polygon has ", count, " numbers; give x and y for each point"));
  outlines_.polygon_texts.emplace_back(text);
  ++annotation.polygons;
}

void OutlineReader::read_point_or_runs(json::object entry, CocoAnnotation& annotation) {
  std::map<std::string_view, double> point;
  std::vector<int> size;
  std::vector<uint32_t> runs;
  std::string text;
  for_each_field(entry, [&](std::string_view key, json::value value) {
    if (key == "counts" && value.type() == Type::string) {
      text = run_text(value.get_string());
    } else if (key == "x" || key == "y") {
      point[key] = number(value);
    } else if (key == "counts") {
      for (json::value run : value.get_array()) runs.push_back(side(run));
    } else if (key == "size") {
      for (json::value length : value.get_array()) size.push_back(side(length));
    }
  });
  if (point.size() == 2) coordinates_.insert(coordinates_.end(), {point["x"], point["y"]});
  if (runs.empty() && text.empty()) return;
  if (annotation.mask >= 0) throw InputError("it has several run-length masks; join them into one");
  if (size.size() != 2) throw InputError("it needs a 'size' of [height, width]");
  annotation.mask = static_cast<int32_t>(outlines_.masks.size());
  const Size extent{.height = size[0], .width = size[1]};
  outlines_.masks.push_back(runs.empty() ? Mask::from_text(extent, text) : Mask(extent, std::move(runs)));
}

}  // namespace coco_json

std::vector<std::vector<double>> CocoOutlines::polygons(uint32_t first, uint32_t count, Size image) const {
  std::vector<std::vector<double>> found;
  for (uint32_t i = first; i < first + count; ++i) {
    std::vector<double>& coordinates = found.emplace_back();
    const std::string_view text = polygon_texts[i];
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find(',', start), text.size());
      const std::string_view word = trimmed(text.substr(start, end - start));
      const std::optional<double> coordinate = coco_json::parsed<double>(word);
      if (!coordinate)
        throw InputError(concat("a polygon has '", word.substr(0, 40), "', which is not a number"));
      const int length = coordinates.size() % 2 == 0 ? image.width : image.height;
      coordinates.push_back(*coordinate * (are_relative ? length : 1));
      start = end + 1;
    }
  }
  return found;
}

std::optional<Box> CocoOutlines::bounds(const CocoAnnotation& annotation, Size image) const {
  if (annotation.mask >= 0) return masks[annotation.mask].bounds();
  if (annotation.polygons == 0) return std::nullopt;
  Box box = bounds_of_points({});
  for (const std::vector<double>& polygon : polygons(annotation.first_polygon, annotation.polygons, image))
    box = bounds_of_points(polygon, box);
  return box;
}

}  // namespace dtengine
