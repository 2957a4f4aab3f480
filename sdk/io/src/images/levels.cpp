#include "dtengine/io/levels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

constexpr double kWhite16 = 65535;

/// Screen captures and old bitmaps have an alpha channel that was never filled in.
bool has_unused_alpha(const Image& image) {
  const auto bytes = image.bytes();
  const size_t channels = image.channels();
  bool has_picture = false;
  for (size_t at = 0; at < bytes.size(); at += channels) {
    if (bytes[at + channels - 1] != 0) return false;
    has_picture = has_picture || !std::ranges::equal(bytes.subspan(at, channels), bytes.first(channels));
  }
  return has_picture;
}

/// The range of the finite values, without those of alpha.
template <class Level>
LevelRange range_of_colours(const std::vector<Level>& values, size_t channels) {
  LevelRange range{.low = INFINITY, .high = -INFINITY};
  const size_t colours = channels < 3 ? 1 : 3;
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    for (const double value : std::span(values).subspan(pixel, colours)) {
      if (std::isfinite(value)) range = {std::min(range.low, value), std::max(range.high, value)};
    }
  }
  return range.low <= range.high ? range : LevelRange();
}

template <class Level>
void scale_channel(const std::vector<Level>& values, size_t channel, LevelRange range, Image& image) {
  const auto bytes = image.bytes();
  const size_t channels = image.channels();
  const double scale = 255 / (range.high - range.low);
  for (size_t at = channel; at < bytes.size(); at += channels) {
    const double level = ((values[at] - range.low) * scale) + 0.5;
    bytes[at] = level > 0 ? static_cast<uint8_t>(std::min(level, 255.0)) : 0;  // A NaN becomes black.
  }
}

}  // namespace

LevelRange Levels::evident_range() const {
  if (white) return {.high = *white};
  if (kind == Kind::kUnsigned16 && (measured.high > kWhite16 / 16 || measured.high == 0))
    return {.high = kWhite16};
  constexpr std::array kKinds = {"16-bit but use only the bottom sixteenth of that range", "signed", "32-bit",
                                 "floating-point"};
  const bool is_dim = kind == Kind::kUnsigned16;
  const auto shown = [](double level) { return concat(static_cast<float>(level)); };
  throw InputError(concat(
      "its values are ", kKinds.at(static_cast<size_t>(kind)), ", from ", shown(measured.low), " to ",
      shown(measured.high), "; give the values that are black and white, as in 'data.pixel_range=[",
      is_dim ? "0" : shown(measured.low), ", ",
      shown(is_dim ? std::max(std::exp2(std::ceil(std::log2(measured.high + 1))) - 1, 1.0) : measured.high),
      "]'"));
}

Levels DeepImage::levels() const {
  return {.kind = kind,
          .measured = std::visit([&](const auto& own) { return range_of_colours(own, channels); }, values),
          .white = white};
}

Image DeepImage::to_8_bits(const std::optional<LevelRange>& range) const {
  std::array<LevelRange, 4> ranges;
  ranges.fill(range ? *range : levels().evident_range());
  if (is_negative) std::swap(ranges[0].low, ranges[0].high);
  if (channels % 2 == 0)
    ranges.at(channels - 1) = {.high = kind == Levels::Kind::kFloat ? 1 : white.value_or(kWhite16)};

  Image image(size, channels);
  for (size_t c = 0; c < static_cast<size_t>(channels); ++c)
    std::visit([&](const auto& own) { scale_channel(own, c, ranges.at(c), image); }, values);
  return image;
}

Image flattened_rgb(Image image, const std::optional<Color>& background) {
  const size_t channels = image.channels();
  if (channels == 3) return image;
  const bool blends = background && channels % 2 == 0 && !has_unused_alpha(image);
  const Color ground = background.value_or(Color());
  const size_t step = channels < 3 ? 0 : 1;
  Image rgb(image.size(), 3);
  const uint8_t* from = image.bytes().data();
  for (uint8_t* to = rgb.bytes().data(); to != std::to_address(rgb.bytes().end());
       to += 3, from += channels) {
    const int alpha = blends ? from[channels - 1] : 255;
    for (size_t c = 0; c < 3; ++c)
      to[c] = alpha == 255 ? from[c * step]
                           : ((from[c * step] * alpha) + (ground[c] * (255 - alpha)) + 127) / 255;
  }
  return rgb;
}

}  // namespace dtengine
