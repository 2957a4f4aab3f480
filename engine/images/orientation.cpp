#include "engine/images/orientation.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace dtengine {

namespace {

std::optional<uint64_t> exif_orientation(Bytes block) {
  constexpr uint64_t kOrientationTag = 0x0112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  if (as_text(block).starts_with("Exif") && block.size() >= 6) block = block.subspan(6);
  const bool is_big_endian = as_text(block).starts_with("MM");
  if (!is_big_endian && !as_text(block).starts_with("II")) return std::nullopt;

  const auto number = [&](uint64_t offset, size_t count) {
    return number_at(block, offset, count, is_big_endian);
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + (i * kEntryBytes);
    if (entry + kEntryBytes > block.size()) break;
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return std::nullopt;
}

uint64_t xmp_orientation(std::string_view packet) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation='", "<tiff:Orientation>"}) {
    const size_t at = packet.find(start);
    if (at != std::string_view::npos && at + start.size() < packet.size())
      return packet[at + start.size()] - '0';
  }
  return 1;
}

}  // namespace

int stated_orientation(Bytes exif, Bytes xmp) {
  const uint64_t value = exif_orientation(exif).value_or(xmp_orientation(as_text(xmp)));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

Affine upright_motion(int orientation, Size size) {
  Affine motion;
  if (is_sideways(orientation)) {
    motion = {.xx = 0, .xy = 1, .yx = 1, .yy = 0};
    size = size.transposed();
  }
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7)
    motion = motion.then({.xx = -1, .x0 = static_cast<double>(size.width)});
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8)
    motion = motion.then({.yy = -1, .y0 = static_cast<double>(size.height)});
  return motion;
}

Image turned_upright(Image image, int orientation) {
  if (orientation == 1) return image;
  Image upright(is_sideways(orientation) ? image.size().transposed() : image.size(), image.channels());
  const Affine back = upright_motion(orientation, image.size()).inverse();
  const int channels = image.channels();
  const ptrdiff_t step =
      std::lround((back.xx * channels) + (back.yx * static_cast<double>(image.row_bytes())));
  for (int y = 0; y < upright.size().height; ++y) {
    const Box first = back.apply(Box::of({.top = y, .size = {1, 1}}));
    const uint8_t* start = image.pixel(static_cast<int>(first.top), static_cast<int>(first.left));
    uint8_t* to = upright.row(y);
    for (ptrdiff_t x = 0; x < upright.size().width; ++x) {
      for (int c = 0; c < channels; ++c) *to++ = start[(x * step) + c];
    }
  }
  return upright;
}

}  // namespace dtengine
