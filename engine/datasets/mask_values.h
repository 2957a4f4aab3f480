// What the values in a mask file stand for.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/datasets/text_options.h"

namespace dtengine {

/// A grey level or a palette's index; or a colour, written as [red, green, blue] or "#rrggbb".
struct MaskValue {
  int32_t number = 0;  ///< Of a colour, 0xRRGGBB.
  bool is_colour = false;

  auto operator<=>(const MaskValue&) const = default;
  /// As a colour, if it could be a grey one.
  MaskValue as_colour() const {
    return is_colour || number < 0 || number > UINT8_MAX ? *this : MaskValue{number * 0x010101, true};
  }
  std::string text() const;
};

template <>
struct OptionType<MaskValue> {
  static std::string name() { return "integer or [red, green, blue]"; }
  static void read(const Value& value, MaskValue& field, const Reading& reading);
  static Value write(const MaskValue& field);
};

/// A list or a file, in which a class's position is its value; or a map from names to values.
struct MaskClasses {
  ClassList listed;
  std::vector<MaskValue> values;  ///< From a map, by class.
};

template <>
struct OptionType<MaskClasses> {
  static std::string name() { return "list of string, path, or map of name to value or colour"; }
  static void read(const Value& value, MaskClasses& field, const Reading& reading);
  static Value write(const MaskClasses& field);
};

struct MaskPixels {
  Size size;
  std::vector<MaskValue> values;  ///< Row by row. A grey is a level, and no colour.
};

/// A palette of colours gives its indices, unless `wants_colours`. Throws InputError.
MaskPixels decode_mask(const EncodedImage& file, bool wants_colours);

/// Visits each run of one value down a column, from left to right.
void for_each_run(const MaskPixels& mask, const std::function<void(MaskValue, Mask::Span)>& visit);

/// An object for each value but 0 and those that are `ignored`. A number that the mask counts up to is not
/// ignored.
std::vector<Object> instances_in(const MaskPixels& mask, const std::vector<MaskValue>& ignored);

}  // namespace dtengine
