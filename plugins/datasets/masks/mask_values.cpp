#include "plugins/datasets/masks/mask_values.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/picture.h"

namespace dtengine {
namespace {

/// Alpha is dropped.
template <class Level>
MaskValue value_of_pixel(const Level* levels, size_t channels) {
  const bool is_grey = channels < 3 || (levels[0] == levels[1] && levels[0] == levels[2]);
  if constexpr (sizeof(Level) > 1) {
    const double level = levels[0];
    if (!is_grey || !(std::abs(level) < 1e9) || level != std::floor(level))
      throw InputError(
          "it has fractions, or colours of more than 8 bits; save it with an integer for each pixel");
    return {.number = static_cast<int32_t>(level)};
  } else {
    return {is_grey ? levels[0] : (levels[0] * 0x10000) + (levels[1] * 0x100) + levels[2], !is_grey};
  }
}

template <class Level>
MaskPixels values_in(Size size, std::span<const Level> levels, size_t channels) {
  MaskPixels mask{.size = size};
  FieldBuilder positions({size.height, size.width});
  std::map<MaskValue, float> known;
  auto latest = known.end();  // Neighbours are mostly equal.
  std::vector<float> row(size.width);
  for (const Level* pixel = levels.data(); pixel != std::to_address(levels.end()); positions.append(row)) {
    for (float& position : row) {
      const MaskValue value = value_of_pixel(pixel, channels);
      pixel += channels;
      if (latest == known.end() || latest->first != value) {
        latest = known.try_emplace(value, static_cast<float>(known.size())).first;
        if (known.size() > mask.distinct.size()) mask.distinct.push_back(value);
      }
      position = latest->second;
    }
  }
  mask.positions = std::move(positions).finish();
  return mask;
}

}  // namespace

std::string MaskValue::text() const {
  return OptionType<MaskValue>::write(*this).summary();
}

std::string mask_values_text(const std::set<MaskValue>& values) {
  std::vector<std::string> texts(values.size());
  std::ranges::transform(values, texts.begin(), &MaskValue::text);
  return join(texts, 16);
}

void OptionType<MaskValue>::read(const Value& value, MaskValue& field, const Reading& reading) {
  field = {.is_colour = value.is_list() || value.text.starts_with('#')};
  if (!field.is_colour) return OptionType<int>::read(value, field.number, reading);
  if (std::regex_match(value.text, std::regex("#[0-9a-fA-F]{6}"))) {
    field.number = std::stoi(value.text.substr(1), nullptr, 16);
    return;
  }
  std::vector<int> levels;
  if (value.is_list()) OptionType<std::vector<int>>::read(value, levels, reading);
  if (levels.size() != 3 || std::ranges::min(levels) < 0 || std::ranges::max(levels) > UINT8_MAX)
    throw InputError("expected an integer, '#rrggbb', or three levels from 0 to 255; got " + value.summary());
  for (const int level : levels) field.number = (field.number * 0x100) + level;
}

Value OptionType<MaskValue>::write(const MaskValue& field) {
  if (!field.is_colour) return OptionType<int>::write(field.number);
  return OptionType<std::vector<int>>::write(
      {field.number / 0x10000, field.number / 0x100 % 0x100, field.number % 0x100});
}

void OptionType<MaskClasses>::read(const Value& value, MaskClasses& field, const Reading& reading) {
  field = {};
  if (!value.is_map()) return OptionType<ClassList>::read(value, field.listed, reading);
  for (const Value& entry : value.children) {
    MaskValue own;
    OptionType<MaskValue>::read(entry, own, reading.enter(entry.key, entry));
    if (std::ranges::count(field.values, own.as_colour(), &MaskValue::as_colour) > 0)
      throw InputError("it gives " + own.text() + " to two classes; each needs its own value");
    field.listed.names.push_back(entry.key);
    field.values.push_back(own);
  }
}

Value OptionType<MaskClasses>::write(const MaskClasses& field) {
  if (field.values.empty()) return OptionType<ClassList>::write(field.listed);
  Value map = Value::map();
  for (size_t i = 0; i < field.values.size(); ++i)
    map.set(field.listed.names[i], OptionType<MaskValue>::write(field.values[i]));
  return map;
}

MaskPixels decode_mask(const EncodedImage& file) {
  if (image_format(file) == "JPEG") {
    throw InputError(
        "it is a JPEG file, whose compression changes its values; add 'nearest_class: true' to take each "
        "pixel "
        "as the class with the nearest value, or export the masks again as PNG");
  }
  return decode_lossy_mask(file);
}

MaskPixels decode_lossy_mask(const EncodedImage& file) {
  if (image_format(file) == "JPEG") {
    Picture picture(file);
    const int orientation = picture.orientation();
    picture.ignore_orientation();
    const Image image = picture.decode();
    MaskPixels mask = values_in(image.size(), image.bytes(), image.channels());
    mask.orientation = orientation;
    return mask;
  }
  if (const auto indexed = image_format(file) == "PNG" ? decode_png_indices(file) : std::nullopt) {
    MaskPixels mask = values_in(indexed->indices.size(), indexed->indices.bytes(), 1);
    for (const Color& colour : indexed->palette)
      mask.palette.push_back(value_of_pixel(colour.data(), colour.size()));
    mask.orientation = indexed->orientation;
    return mask;
  }
  const StoredImage stored = decode_whole(file);
  const auto* deep = std::get_if<DeepImage>(&stored.pixels);
  const auto* image = std::get_if<Image>(&stored.pixels);
  const auto of_deep = [&](const auto& levels) {
    return values_in(deep->size, std::span(levels), deep->channels);
  };
  MaskPixels mask = deep != nullptr ? std::visit(of_deep, deep->values)
                                    : values_in(image->size(), image->bytes(), image->channels());
  mask.is_deep = deep != nullptr;
  mask.orientation = stored.orientation;
  return mask;
}

MaskSummary::MaskSummary(fs::path path, const MaskPixels& mask)
    : file(std::move(path)), palette(mask.palette), is_deep(mask.is_deep) {
  for (const auto& [position, count] : mask.positions.histogram())
    pixels[mask.distinct.at(static_cast<size_t>(position))] += count;
}

bool MaskSummary::has_grey_palette() const {
  return !palette.empty() && std::ranges::none_of(palette, &MaskValue::is_colour);
}

void for_each_run(const MaskPixels& mask, const std::function<void(MaskValue, Mask::Span)>& visit) {
  const std::span positions = mask.positions.values();
  const auto at = [&](int x, int y) {
    return mask.distinct[static_cast<size_t>(positions[(size_t{1} * y * mask.size.width) + x])];
  };
  for (int x = 0; x < mask.size.width; ++x) {
    for (int top = 0, bottom = 0; top < mask.size.height; top = bottom) {
      while (bottom < mask.size.height && at(x, bottom) == at(x, top)) ++bottom;
      visit(at(x, top), {x, top, bottom});
    }
  }
}

std::vector<Object> instances_in(const MaskPixels& mask, const std::vector<MaskValue>& ignored) {
  std::map<MaskValue, std::vector<Mask::Span>> spans;
  for_each_run(mask, [&](MaskValue value, Mask::Span run) {
    if (value.number != 0) spans[value].push_back(run);
  });
  std::vector<Object> objects;
  for (auto& [value, own] : spans) {
    const bool is_counted_to = value == kUsualIgnoredValue && value.number == std::ssize(objects) + 1;
    if (!is_counted_to && std::ranges::count(ignored, value.as_colour(), &MaskValue::as_colour) > 0) continue;
    const Mask pixels = Mask::from_spans(mask.size, std::move(own));
    objects.push_back({.box = pixels.bounds(), .mask = pixels, .area = pixels.area()});
  }
  return objects;
}

}  // namespace dtengine
