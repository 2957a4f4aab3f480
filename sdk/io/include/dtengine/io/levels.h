// Converting the values in an image file to the 8-bit RGB that transforms work on.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dtengine/image.h"

#pragma GCC visibility push(default)
namespace dtengine {

struct LevelRange {
  double low = 0;
  double high = 0;
};

struct PixelRules {
  static constexpr Color kUsualBackground = {128, 128, 128};  ///< Both black and white strokes show on it.

  std::optional<Color> background = kUsualBackground;  ///< If unset, alpha is dropped.
  std::optional<LevelRange> range;                     ///< Black and white, in images of more than 8 bits.
};

/// The type and the range of the values in images of more than 8 bits.
struct Levels {
  enum class Kind : uint8_t { kUnsigned16, kSigned, kUnsigned32, kFloat };

  Kind kind = Kind::kUnsigned16;
  LevelRange measured;
  std::optional<double> white;  ///< The value of white, if the file states it.

  /// Returns the values that are black and white. Throws InputError if they would have to be guessed.
  LevelRange evident_range() const;
};

/// Pixels of more than 8 bits, channels interleaved.
struct DeepImage {
  Size size;
  int channels = 1;  ///< Grey or RGB; with 2 or 4, the last is alpha.
  Levels::Kind kind = Levels::Kind::kUnsigned16;
  std::optional<double> white;
  bool is_negative = false;  ///< Whether the lowest value is white.
  /// Unsigned values of up to 16 bits need no floats, and a large image then takes half the memory.
  std::variant<std::vector<uint16_t>, std::vector<float>> values;

  Levels levels() const;
  /// Returns an 8-bit image with the same channels.
  Image to_8_bits(const std::optional<LevelRange>& range) const;
};

/// Converts a grey or RGB image to RGB, and blends any alpha channel onto `background`.
Image flattened_rgb(Image image, const std::optional<Color>& background);

}  // namespace dtengine
#pragma GCC visibility pop
