#include <algorithm>
#include <array>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <vector>

#include "dtengine/error.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/orientation.h"
#include "dtengine/text.h"
#include "images/memory_stream.h"
#include "images/tiff_values.h"

namespace dtengine {
namespace {

class TiffReader {
 public:
  explicit TiffReader(Bytes file) : stream_{.file = file}, owner_(open(), &TIFFClose), tiff_(owner_.get()) {
    if (tiff_ == nullptr) fail();
  }

  StoredImage read() {
    const std::vector<tdir_t> pages = full_pages();
    const int orientation = own_orientation();
    const int bands = tiff_field<uint16_t>(tiff_, TIFFTAG_SAMPLESPERPIXEL, 1);
    const auto photometric = tiff_field<uint16_t>(tiff_, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    const auto bits = tiff_field<uint16_t>(tiff_, TIFFTAG_BITSPERSAMPLE, 1);
    const bool is_plain = photometric <= PHOTOMETRIC_RGB && bits >= 8;
    if (pages.size() > 1 && !(pages.size() == 3 && bands == 1 && is_plain && has_channels_as_pages())) {
      throw InputError(
          concat("the TIFF has ", pages.size(),
                 " pages, and all but one would be lost; save each as an image, or three as RGB"));
    }
    if (!is_plain) return {.pixels = converted_by_libtiff(), .orientation = orientation};
    if (bands > 4) throw_lost_bands("TIFF", bands);
    const bool has_usable_bytes =
        bits == 8 && pages.size() == 1 && photometric != PHOTOMETRIC_MINISWHITE &&
        tiff_field<uint16_t>(tiff_, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT) == SAMPLEFORMAT_UINT &&
        (bands % 2 == 1 || kind_of_extra_band() == EXTRASAMPLE_UNASSALPHA);
    if (has_usable_bytes) return {.pixels = bytes(), .orientation = orientation};

    DeepImage image = values();
    if (pages.size() == 3) std::visit([&](auto& own) { join_pages(pages, image, own); }, image.values);
    image.is_negative = photometric == PHOTOMETRIC_MINISWHITE && bands <= 2;
    if (bands % 2 == 0) std::visit([&](auto& own) { take_extra_band(image, own); }, image.values);
    if (bits > 8 || image.kind == Levels::Kind::kSigned)
      return {.pixels = std::move(image), .orientation = orientation};
    return {.pixels = image.to_8_bits(std::nullopt), .orientation = orientation};
  }

 private:
  [[noreturn]] void fail() const { throw_damaged("TIFF", stream_.error); }

  static int note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                        va_list values) {
    std::array<char, 256> text{};
    std::string& error = MemoryStream::of(handle).error;
    if (error.empty() && std::vsnprintf(text.data(), text.size(), format, values) > 0) error = text.data();
    return 1;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    MemoryStream& stream = MemoryStream::of(handle);
    return stream.position = offset + (from == SEEK_CUR   ? stream.position
                                       : from == SEEK_END ? stream.file.size()
                                                          : 0);
  }

  TIFF* open() {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               &TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * Image::kMaxPixels);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), &note_error, &stream_);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    return TIFFClientOpenExt(
        "file", "rm", &stream_,
        [](thandle_t handle, void* buffer, tmsize_t wanted) {
          return static_cast<tmsize_t>(MemoryStream::of(handle).read(buffer, std::max<tmsize_t>(wanted, 0)));
        },
        [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; }, &seek, [](thandle_t) { return 0; },
        [](thandle_t handle) -> toff_t { return MemoryStream::of(handle).file.size(); }, nullptr, nullptr,
        options.get());
  }

  /// Those of the largest size: not thumbnails, masks or a pyramid's lower levels. It turns to the first of
  /// them.
  std::vector<tdir_t> full_pages() {
    std::vector<tdir_t> pages;
    int64_t most_pixels = 0;
    for (bool has_page = true; has_page; has_page = TIFFReadDirectory(tiff_) != 0) {
      const Size size = tiff_page_size(tiff_);
      const int64_t pixels = int64_t{size.height} * size.width;
      const bool is_aside =
          (tiff_field<uint32_t>(tiff_, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
      if (pixels > most_pixels) pages.clear();
      if (pixels > most_pixels || (pixels == most_pixels && !is_aside))
        pages.push_back(TIFFCurrentDirectory(tiff_));
      most_pixels = std::max(most_pixels, pixels);
    }
    if (pages.empty() || TIFFSetDirectory(tiff_, pages.front()) == 0) fail();
    return pages;
  }

  bool has_channels_as_pages() const {
    const std::string_view description = tiff_field<const char*>(tiff_, TIFFTAG_IMAGEDESCRIPTION, "");
    const auto has = [&](std::string_view part) { return description.find(part) != std::string_view::npos; };
    return (has("ImageJ=") && has("channels=3\n")) || (has("<OME") && has("SizeC=\"3\""));
  }

  int own_orientation() const {
    const int stated = tiff_field<uint16_t>(tiff_, TIFFTAG_ORIENTATION);
    uint32_t length = 0;
    const uint8_t* packet = nullptr;
    TIFFGetField(tiff_, TIFFTAG_XMLPACKET, &length, &packet);
    return stated >= 1 && stated <= 8 ? stated : stated_orientation({}, {packet, length});
  }

  uint16_t kind_of_extra_band() const {
    uint16_t count = 0;
    uint16_t* kinds = nullptr;
    return TIFFGetField(tiff_, TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count > 0
               ? kinds[count - 1]
               : EXTRASAMPLE_UNSPECIFIED;
  }

  DeepImage values() const {
    std::optional<DeepImage> image = read_tiff_values(tiff_);
    if (!image) fail();
    return std::move(*image);
  }

  Image bytes() const {
    std::optional<Image> image = read_tiff_bytes(tiff_);
    if (!image) fail();
    return std::move(*image);
  }

  /// Makes each page a channel of `image`, whose own `levels` are so far those of the first.
  template <class Level>
  void join_pages(const std::vector<tdir_t>& pages, DeepImage& image, std::vector<Level>& levels) const {
    levels.resize(3 * levels.size());
    image.channels = 3;
    for (size_t c = 0; c < 3; ++c) {
      if (TIFFSetDirectory(tiff_, pages[c]) == 0 ||
          tiff_field<uint16_t>(tiff_, TIFFTAG_SAMPLESPERPIXEL, 1) != 1)
        fail();
      const DeepImage page = values();
      const auto* own = std::get_if<std::vector<Level>>(&page.values);
      if (page.size != image.size || own == nullptr) fail();
      for (size_t i = 0; i < own->size(); ++i) levels[(3 * i) + c] = (*own)[i];
    }
  }

  /// The last band of the image's `levels` is alpha; or padding, which is dropped; or a measurement, such as
  /// infrared.
  template <class Level>
  void take_extra_band(const DeepImage& image, std::vector<Level>& levels) const {
    const size_t channels = image.channels;
    const uint16_t kind = kind_of_extra_band();
    if (kind == EXTRASAMPLE_UNASSALPHA) return;
    const auto opaque =
        static_cast<float>(image.kind == Levels::Kind::kFloat ? 1 : image.white.value_or(UINT16_MAX));
    const Level padding = levels[channels - 1];
    for (size_t at = 0; at < levels.size(); at += channels) {
      Level& extra = levels[at + channels - 1];
      if (kind != EXTRASAMPLE_ASSOCALPHA) {
        if (extra != padding) throw_lost_bands("TIFF", image.channels);
        extra = static_cast<Level>(opaque);
      }
      for (size_t c = 0; c + 1 < channels && extra > 0; ++c) {
        const float plain = static_cast<float>(levels[at + c]) * (opaque / static_cast<float>(extra));
        levels[at + c] = static_cast<Level>(
            std::is_integral_v<Level> ? std::min<float>(std::round(plain), UINT16_MAX) : plain);
      }
    }
  }

  /// Palettes, YCbCr, CMYK, Lab, and depths under 8 bits.
  Image converted_by_libtiff() const {
    std::array<char, 1024> reason{};
    if (TIFFRGBAImageOK(tiff_, reason.data()) == 0) {
      throw InputError(concat("this kind of TIFF is not supported (", reason.data(),
                              "); convert it to 8 or 16 bits of grey or RGB"));
    }
    Image image(tiff_page_size(tiff_), 4);
    // Asked for the file's own orientation, libtiff leaves the pixels as they are stored.
    if (TIFFReadRGBAImageOriented(
            tiff_, image.size().width, image.size().height, reinterpret_cast<uint32_t*>(image.bytes().data()),
            tiff_field<uint16_t>(tiff_, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT), /*stop=*/1) == 0)
      fail();
    return image;
  }

  MemoryStream stream_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> owner_;
  TIFF* tiff_;
};

}  // namespace

StoredImage decode_tiff(Bytes file) {
  return TiffReader(file).read();
}

}  // namespace dtengine
