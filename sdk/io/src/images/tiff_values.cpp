#include "images/tiff_values.h"

#include <c10/util/Half.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "dtengine/error.h"
#include "dtengine/io/bytes.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

struct SampleType {
  uint64_t bits;
  uint16_t format;

  bool is_float() const { return format == SAMPLEFORMAT_IEEEFP; }
  bool is_signed() const { return format == SAMPLEFORMAT_INT; }

  bool is_supported() const {
    if (is_float()) return bits == 16 || bits == 32 || bits == 64;
    return (is_signed() || format == SAMPLEFORMAT_UINT) && ((bits >= 8 && bits <= 16) || bits == 32);
  }

  /// libtiff has put whole bytes in this machine's order. Other widths are packed, highest bit first.
  float value(Bytes row, uint64_t index) const {
    const uint64_t at = index * bits;
    const uint64_t raw = bits % 8 == 0
                             ? number_at(row, at / 8, bits / 8)
                             : (number_at(row, at / 8, 3, /*is_big_endian=*/true) >> (24 - bits - (at % 8))) &
                                   ((1U << bits) - 1);
    if (is_signed()) return static_cast<float>(static_cast<int64_t>(raw << (64 - bits)) >> (64 - bits));
    if (!is_float()) return static_cast<float>(raw);
    if (bits == 16) return std::bit_cast<c10::Half>(static_cast<uint16_t>(raw));
    return bits == 32 ? std::bit_cast<float>(static_cast<uint32_t>(raw))
                      : static_cast<float>(std::bit_cast<double>(raw));
  }
};

void describe_levels(TIFF* tiff, const SampleType& type, DeepImage& image) {
  if (type.is_float() || type.is_signed() || type.bits > 16) {
    image.kind = type.is_float()    ? Levels::Kind::kFloat
                 : type.is_signed() ? Levels::Kind::kSigned
                                    : Levels::Kind::kUnsigned32;
    return;
  }
  // Some writers put the image's own brightest value there, which is no depth.
  const uint32_t most = tiff_field<uint16_t>(tiff, TIFFTAG_MAXSAMPLEVALUE);
  if (type.bits == 16 && most >= UINT8_MAX && most < UINT16_MAX && std::has_single_bit(most + 1))
    image.white = most;
  if (type.bits < 16) image.white = std::exp2(type.bits) - 1;
}

/// A strip is a tile that is as wide as the image.
struct Tiling {
  explicit Tiling(TIFF* tiff, Size image) : is_tiled(TIFFIsTiled(tiff) != 0) {
    height = is_tiled ? tiff_field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
                      : std::min<uint32_t>(tiff_field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX),
                                           image.height);
    width = is_tiled ? tiff_field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : image.width;
    row_bytes = is_tiled ? TIFFTileRowSize64(tiff) : TIFFScanlineSize64(tiff);
  }

  bool is_sound() const {
    return height > 0 && width > 0 && row_bytes > 0 && row_bytes <= 32 * Image::kMaxPixels / height;
  }

  bool read(TIFF* tiff, uint32_t top, uint32_t left, uint16_t plane, std::vector<uint8_t>& buffer) const {
    return (is_tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), buffer.data(),
                                           std::ssize(buffer))
                     : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), buffer.data(),
                                            std::ssize(buffer))) > 0;
  }

  bool is_tiled;
  uint64_t height;
  uint64_t width;
  uint64_t row_bytes;
};

/// Fills `samples`, whose channels are interleaved, with `value_in(row, index)`. False if libtiff fails.
template <class Sample, class ValueIn>
bool read_samples(TIFF* tiff, const Tiling& tiling, Size size, uint64_t channels, std::span<Sample> samples,
                  const ValueIn& value_in) {
  const uint64_t height = size.height;
  const uint64_t width = size.width;
  const uint64_t planes =
      tiff_field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? channels : 1;
  const uint64_t together = channels / planes;
  if (tiling.row_bytes < tiling.width * together) return false;
  std::vector<uint8_t> buffer(tiling.height * tiling.row_bytes);
  const auto take = [&](uint64_t top, uint64_t left, uint64_t plane) {
    for (uint64_t y = top; y < std::min(top + tiling.height, height); ++y) {
      const Bytes row = Bytes(buffer).subspan((y - top) * tiling.row_bytes, tiling.row_bytes);
      Sample* to = &samples[(((y * width) + left) * channels) + plane];
      for (uint64_t i = 0; i < std::min(tiling.width, width - left) * together; ++i)
        to[i * planes] = value_in(row, i);
    }
  };
  for (uint64_t plane = 0; plane < planes; ++plane) {
    for (uint64_t top = 0; top < height; top += tiling.height) {
      for (uint64_t left = 0; left < width; left += tiling.width) {
        if (!tiling.read(tiff, top, left, plane, buffer)) return false;
        take(top, left, plane);
      }
    }
  }
  return true;
}

}  // namespace

Size tiff_page_size(TIFF* tiff) {
  const auto side = [&](uint32_t tag) {
    return static_cast<int>(std::min<uint32_t>(tiff_field<uint32_t>(tiff, tag), INT32_MAX));
  };
  return {.height = side(TIFFTAG_IMAGELENGTH), .width = side(TIFFTAG_IMAGEWIDTH)};
}

std::optional<DeepImage> read_tiff_values(TIFF* tiff) {
  const SampleType type{.bits = tiff_field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                        .format = tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)};
  if (!type.is_supported()) {
    throw InputError(concat("this kind of TIFF is not supported (", type.bits, " bits, sample format ",
                            type.format, "); convert it to 8 or 16 bits of grey or RGB"));
  }
  DeepImage image{.size = tiff_page_size(tiff),
                  .channels = tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL, 1)};
  Image::check_size(image.size);
  describe_levels(tiff, type, image);
  const Tiling tiling(tiff, image.size);
  if (!tiling.is_sound()) return std::nullopt;

  if (image.kind != Levels::Kind::kUnsigned16) image.values = std::vector<float>();
  const auto read_into = [&]<class Level>(std::vector<Level>& values) {
    values.resize(static_cast<size_t>(image.size.height) * image.size.width * image.channels);
    return read_samples<Level>(
        tiff, tiling, image.size, image.channels, values,
        [&](Bytes row, uint64_t index) { return static_cast<Level>(type.value(row, index)); });
  };
  if (!std::visit(read_into, image.values)) return std::nullopt;
  return image;
}

std::optional<Image> read_tiff_bytes(TIFF* tiff) {
  Image image(tiff_page_size(tiff), tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL, 1));
  const Tiling tiling(tiff, image.size());
  if (!tiling.is_sound() || !read_samples(tiff, tiling, image.size(), image.channels(), image.bytes(),
                                          [](Bytes row, uint64_t index) { return row[index]; }))
    return std::nullopt;
  return image;
}

}  // namespace dtengine
