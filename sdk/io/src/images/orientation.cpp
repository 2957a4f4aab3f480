#include "dtengine/io/orientation.h"

#include <libexif/exif-data.h>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <string>

namespace dtengine {

namespace {

std::optional<uint64_t> exif_orientation(Bytes block) {
  if (block.empty()) return std::nullopt;
  const std::string whole =
      (as_text(block).starts_with("Exif") ? "" : std::string("Exif\0\0", 6)).append(as_text(block));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), &exif_data_unref);
  exif_data_unset_option(exif.get(),
                         EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);  // Or it would fill in what is missing.
  exif_data_load_data(exif.get(), as_bytes(whole).data(), whole.size());
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return std::nullopt;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  return entry->format == EXIF_FORMAT_LONG && entry->size >= 4 ? exif_get_long(entry->data, order)
                                                               : exif_get_short(entry->data, order);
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
  const auto stored_pixel = [&](int y, int x) {
    const Box box = back.apply(Box::of({.top = y, .left = x, .size = {1, 1}}));
    return image.pixel(static_cast<int>(box.top), static_cast<int>(box.left));
  };
  const size_t channels = image.channels();
  const ptrdiff_t step =
      std::lround((back.xx * image.channels()) + (back.yx * static_cast<double>(image.row_bytes())));
  // A row of the result may be a column of the image. Within a band, the lines that it reads stay in cache.
  const int band = is_sideways(orientation) ? 128 : upright.size().width;
  for (int left = 0; left < upright.size().width; left += band) {
    const int count = std::min(band, upright.size().width - left);
    for (int y = 0; y < upright.size().height; ++y) {
      const uint8_t* from = stored_pixel(y, left);
      uint8_t* to = upright.pixel(y, left);
      for (ptrdiff_t x = 0; x < count; ++x, to += channels) {
        // A constant size needs no call.
        if (channels == 3) {
          std::memcpy(to, from + (x * step), 3);
        } else {
          std::copy_n(from + (x * step), channels, to);
        }
      }
    }
  }
  return upright;
}

}  // namespace dtengine
