#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <vector>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/images/formats.h"

namespace dtengine {
namespace {

/// What libtiff reads from, and its first complaint.
struct Stream {
  Bytes file;
  uint64_t position = 0;
  std::string error;

  static Stream& of(thandle_t handle) { return *static_cast<Stream*>(handle); }

  static tmsize_t read(thandle_t handle, void* buffer, tmsize_t wanted) {
    Stream& self = of(handle);
    const Bytes rest = self.file.subspan(std::min<uint64_t>(self.position, self.file.size()));
    const tmsize_t count = std::clamp<tmsize_t>(wanted, 0, std::ssize(rest));
    std::copy_n(rest.begin(), count, static_cast<uint8_t*>(buffer));
    self.position += count;
    return count;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    Stream& self = of(handle);
    return self.position = offset + (from == SEEK_CUR   ? self.position
                                     : from == SEEK_END ? self.file.size()
                                                        : 0);
  }

  static int note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                        va_list values) {
    std::array<char, 256> text{};
    if (of(handle).error.empty() && std::vsnprintf(text.data(), text.size(), format, values) > 0)
      of(handle).error = text.data();
    return 1;
  }
};

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

Tiff open(Stream& stream) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             &TIFFOpenOptionsFree);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * Image::kMaxPixels);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), &Stream::note_error, &stream);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  return {TIFFClientOpenExt(
              "file", "rm", &stream, &Stream::read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; },
              &Stream::seek, [](thandle_t) { return 0; },
              [](thandle_t handle) -> toff_t { return Stream::of(handle).file.size(); }, nullptr, nullptr,
              options.get()),
          &TIFFClose};
}

/// libtiff multiplies colours by an alpha that they have not been multiplied by, unless it is told they have.
void leave_colours_unblended(TIFF* tiff) {
  uint16_t count = 0;
  uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return;
  std::vector<uint16_t> changed(kinds, kinds + count);
  changed.front() = EXTRASAMPLE_ASSOCALPHA;
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, changed.data());
}

}  // namespace

StoredImage decode_tiff(Bytes file) {
  Stream stream{.file = file};
  const Tiff tiff = open(stream);
  if (!tiff) throw_damaged("TIFF", stream.error);
  std::array<char, 1024> reason{};
  if (TIFFRGBAImageOK(tiff.get(), reason.data()) == 0) {
    throw InputError(concat("this kind of TIFF is not supported (", reason.data(),
                            "); convert it to 8 or 16 bits of grey or RGB"));
  }
  uint32_t height = 0;
  uint32_t width = 0;
  uint16_t orientation = ORIENTATION_TOPLEFT;
  TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff.get(), TIFFTAG_ORIENTATION, &orientation);
  leave_colours_unblended(tiff.get());

  const auto side = [](uint32_t length) { return static_cast<int>(std::min<uint32_t>(length, INT32_MAX)); };
  Image image({.height = side(height), .width = side(width)}, 3);
  Image packed(image.size(), sizeof(uint32_t));
  auto* pixel = reinterpret_cast<uint32_t*>(packed.bytes().data());
  // Asked for the file's own orientation, libtiff leaves the pixels as they are stored.
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, pixel, orientation, /*stop=*/1) == 0)
    throw_damaged("TIFF", stream.error);
  for (auto to = image.bytes().begin(); to != image.bytes().end(); ++pixel) {
    *to++ = TIFFGetR(*pixel);
    *to++ = TIFFGetG(*pixel);
    *to++ = TIFFGetB(*pixel);
  }
  return {.pixels = std::move(image), .orientation = orientation >= 1 && orientation <= 8 ? orientation : 1};
}

}  // namespace dtengine
