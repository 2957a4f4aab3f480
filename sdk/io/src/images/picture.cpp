#include "dtengine/io/picture.h"

#include <map>
#include <utility>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/orientation.h"

namespace dtengine {
namespace {

/// What a failed download or checkout leaves in an image's place.
std::string describe_other(Bytes file) {
  const std::string start = lower_case(as_text(file).substr(0, 256));
  if (file.empty()) return "the file is empty; replace or remove it";
  if (start.starts_with("version https://git-lfs"))
    return "the file is a Git LFS pointer; run `git lfs pull`";
  if (start.find("<svg") != std::string::npos)
    return "the file is SVG, which is not supported; convert it to PNG";
  if (start.find("<html") != std::string::npos || start.find("<!doctype html") != std::string::npos)
    return "the file is a web page, not an image; download it again, or remove it";
  return "the file is not of an image format that is known; convert or remove it";
}

}  // namespace

StoredImage decode_whole(Bytes file) {
  static const std::map<std::string_view, StoredImage (*)(Bytes)> kDecoders = {
      {"PNG", &decode_png},   {"WebP", &decode_webp},
      {"BMP", &decode_bmp},   {"TIFF", &decode_tiff},
      {"GIF", &decode_gif},   {"Netpbm", &decode_netpbm},
      {"AVIF", &decode_avif}, {"JPEG 2000", &decode_jpeg_2000}};
  const std::string_view format = image_format(file);
  if (kDecoders.contains(format)) return kDecoders.at(format)(file);
  throw InputError(
      format.empty() ? describe_other(file)
                     : concat("the file is ", format, ", which is not supported; convert it to JPEG or PNG"));
}

void throw_damaged(std::string_view format, std::string_view reason) {
  throw InputError(concat("damaged ", format, " (", reason, "); replace or remove the file"));
}

void throw_lost_bands(std::string_view format, int64_t bands) {
  throw InputError(concat("the ", format, " has ", bands,
                          " bands, and some would be lost; save the one or three that you want as an image"));
}

Picture::Picture(EncodedImage file, const PixelRules& rules) {
  if (image_format(file) == "JPEG") {
    const JpegHeader header = read_jpeg_header(file);
    stored_size_ = header.size;
    orientation_ = header.orientation;
    // Whether a file is cut short must not depend on which part of it is asked for.
    if (!header.has_end_marker) decode_jpeg(file, Box::of({.size = header.size}), 1);
    jpeg_ = std::move(file);
    return;
  }
  StoredImage stored = decode_whole(std::exchange(file, {}));  // This frees the file before the next copy.
  if (const auto* deep = std::get_if<DeepImage>(&stored.pixels)) stored.pixels = deep->to_8_bits(rules.range);
  keep(flattened_rgb(std::get<Image>(std::move(stored.pixels)), rules.background));
  orientation_ = stored.orientation;
}

Picture::Picture(Image image) {
  Image::check_size(image.size());
  keep(std::move(image));
}

void Picture::keep(Image image) {
  stored_size_ = image.size();
  decoded_ = std::make_shared<Image>(std::move(image));
}

Size Picture::size() const {
  return is_sideways(orientation_) ? stored_size_.transposed() : stored_size_;
}

PicturePart Picture::decode(const Rectangle& area, int reduction) const {
  if (is_ready()) return {.pixels = decoded_};
  if (decoded_) return {.pixels = std::make_shared<Image>(turned_upright(decoded_->clone(), orientation_))};

  const Affine to_stored = upright_motion(orientation_, stored_size_).inverse();
  JpegPart part = decode_jpeg(jpeg_, to_stored.apply(Box::of(area)), reduction);
  const double scale = 1.0 / reduction;
  const Affine to_part{.xx = scale, .x0 = -1.0 * part.left, .yy = scale, .y0 = -1.0 * part.top};
  const Affine motion = to_stored.then(to_part).then(upright_motion(orientation_, part.pixels.size()));
  return {.pixels = std::make_shared<Image>(turned_upright(std::move(part.pixels), orientation_)),
          .from_picture = motion};
}

std::optional<Levels> levels_in(const EncodedImage& file) {
  if (image_format(file) == "JPEG") return std::nullopt;
  const StoredImage stored = decode_whole(file);
  const auto* deep = std::get_if<DeepImage>(&stored.pixels);
  return deep != nullptr ? std::optional(deep->levels()) : std::nullopt;
}

Image to_grey(const Image& rgb) {
  if (rgb.channels() != 3) return rgb.clone();
  Image grey(rgb.size(), 1);
  const uint8_t* from = rgb.bytes().data();
  for (uint8_t& level : grey.bytes()) {
    level = ((19595 * from[0]) + (38470 * from[1]) + (7471 * from[2]) + 0x8000) >> 16;
    from += 3;
  }
  return grey;
}

Image to_rgb(const Image& image) {
  return flattened_rgb(image.clone(), std::nullopt);
}

}  // namespace dtengine
