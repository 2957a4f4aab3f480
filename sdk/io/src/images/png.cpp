#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <csetjmp>
#include <new>
#include <string>

#include "dtengine/error.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/orientation.h"

namespace dtengine {
namespace {

class PngReader {
 public:
  explicit PngReader(std::span<const uint8_t> file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, &give_up, &ignore_warning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  std::variant<Image, DeepImage> read() {
    const Size size = read_header();
    const bool is_deep = png_get_bit_depth(png_, info_) == 16;
    guarded([&] {
      // Stored values are taken as they are, with no gamma, as PyTorch's users get them.
      png_set_expand(png_);
      if (!is_deep) png_set_gray_to_rgb(png_);
      if (is_deep && std::endian::native == std::endian::little) png_set_swap(png_);
    });
    if (is_deep) return read_deep_image(size);
    return read_image(size);
  }

  std::optional<IndexedImage> read_indices() {
    const Size size = read_header();
    std::array<Color, 256> palette{};
    png_colorp entries = nullptr;
    int count = 0;
    const int type = png_get_color_type(png_, info_);
    if (type == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png_, info_) == 1) {
      palette[1] = {UINT8_MAX, UINT8_MAX, UINT8_MAX};
    } else if (type != PNG_COLOR_TYPE_PALETTE || png_get_PLTE(png_, info_, &entries, &count) == 0) {
      return std::nullopt;
    }
    for (int i = 0; i < count; ++i) palette.at(i) = {entries[i].red, entries[i].green, entries[i].blue};
    guarded([&] { png_set_packing(png_); });
    return IndexedImage{.indices = read_image(size), .palette = palette};
  }

 private:
  Size read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, &supply);
      png_set_user_limits(png_, INT32_MAX, INT32_MAX);  // Image has a limit of its own.
      png_read_info(png_, info_);
    });
    const Size size{.height = static_cast<int>(png_get_image_height(png_, info_)),
                    .width = static_cast<int>(png_get_image_width(png_, info_))};
    Image::check_size(size);
    return size;
  }

  /// Applies the conversions that have been asked for, and returns the number of channels after them.
  int start_rows() {
    guarded([&] {
      passes_ = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    return png_get_channels(png_, info_);
  }

  /// `pixels` gets the rows without gaps.
  void read_rows(void* pixels, int height) {
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    guarded([&] {
      for (int pass = 0; pass < passes_; ++pass) {
        for (int y = 0; y < height; ++y)
          png_read_row(png_, static_cast<png_bytep>(pixels) + (y * row_bytes), nullptr);
      }
    });
  }

  Image read_image(Size size) {
    Image image(size, start_rows());
    read_rows(image.bytes().data(), size.height);
    return image;
  }

  DeepImage read_deep_image(Size size) {
    DeepImage deep{.size = size, .channels = start_rows()};
    auto& values = deep.values.emplace<std::vector<uint16_t>>(static_cast<size_t>(size.height) * size.width *
                                                              deep.channels);
    read_rows(values.data(), size.height);
    png_color_8p significant = nullptr;
    if (png_get_sBIT(png_, info_, &significant) == 0) return deep;
    // The standard has such values scaled up to 16 bits, but cameras' software often leaves them as they are.
    const double white = std::exp2(deep.channels < 3 ? significant->gray : significant->green) - 1;
    deep.white = deep.levels().measured.high <= white && deep.channels % 2 == 1 ? white : UINT16_MAX;
    return deep;
  }

  /// libpng reports errors by a jump, so `calls` must create nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      throw_damaged("PNG", reason_);
    }
    calls();
  }

  static void give_up(png_structp png, png_const_charp reason) {
    static_cast<PngReader*>(png_get_error_ptr(png))->reason_ = reason;
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*warning*/) {}

  static void supply(png_structp png, png_bytep buffer, size_t count) {
    auto& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "the file ends early");
    std::ranges::copy(unread.first(count), buffer);
    unread = unread.subspan(count);
  }

  std::span<const uint8_t> unread_;
  std::string reason_;
  int passes_ = 0;
  png_structp png_;
  png_infop info_;
};

/// By a walk of its own: the chunk may follow the pixels, and libpng would refuse a file that ends after
/// them.
int png_orientation(Bytes file) {
  Bytes exif;
  Bytes xmp;
  for (uint64_t at = 8; at + 8 <= file.size();) {
    const uint64_t length = number_at(file, at, 4, /*is_big_endian=*/true);
    const Bytes content = file.subspan(at + 8, std::min(length, file.size() - at - 8));
    if (as_text(file).substr(at + 4).starts_with("eXIf")) exif = content;
    if (as_text(file).substr(at + 4).starts_with("iTXtXML:com.adobe.xmp")) xmp = content;
    at += length + 12;
  }
  return stated_orientation(exif, xmp);
}

}  // namespace

StoredImage decode_png(Bytes file) {
  return {.pixels = PngReader(file).read(), .orientation = png_orientation(file)};
}

std::optional<IndexedImage> decode_png_indices(Bytes file) {
  std::optional<IndexedImage> image = PngReader(file).read_indices();
  if (image) image->orientation = png_orientation(file);
  return image;
}

namespace {

class PngWriter {
 public:
  PngWriter()
      : png_(png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr)),
        info_(png_create_info_struct(png_)) {}
  ~PngWriter() { png_destroy_write_struct(&png_, &info_); }
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;

  /// `pixels` are rows without gaps, of the PNG colour `type`.
  std::string write(Size size, int type, int bits, const void* pixels, std::span<const Color> palette = {}) {
    if (info_ == nullptr) throw std::bad_alloc();
    std::vector<png_color> entries;
    for (const auto& [red, green, blue] : palette) entries.push_back({red, green, blue});
    const std::string text = std::string("Comment").append(1, '\0').append(kDrawingMark);
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(png_jmpbuf(png_)) != 0) throw Error("cannot make a PNG file of " + size.text());
    png_set_write_fn(png_, &file_, &append, [](png_structp /*png*/) {});
    png_set_user_limits(png_, INT32_MAX, INT32_MAX);
    png_set_IHDR(png_, info_, size.width, size.height, bits, type, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    // Before the palette, so that the mark is near the file's start.
    png_write_info_before_PLTE(png_, info_);
    png_write_chunk(png_, as_bytes("tEXt").data(), as_bytes(text).data(), text.size());
    if (!entries.empty()) png_set_PLTE(png_, info_, entries.data(), static_cast<int>(entries.size()));
    // Searching for matches takes ten times as long as coding runs, and finds little in a photo.
    png_set_filter(png_, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_SUB);
    png_set_compression_strategy(png_, Z_RLE);
    png_write_info(png_, info_);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    // Growing would copy it. Pages that stay unused take no memory.
    file_.reserve(file_.size() + (size.height * (row_bytes + 1)));
    for (int y = 0; y < size.height; ++y)
      png_write_row(png_, static_cast<png_const_bytep>(pixels) + (y * row_bytes));
    png_write_end(png_, nullptr);
    return std::move(file_);
  }

 private:
  static void append(png_structp png, png_bytep bytes, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
  }

  std::string file_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::string encode_png(const Image& image) {
  return PngWriter().write(image.size(), image.channels() == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, 8,
                           image.bytes().data());
}

std::string encode_deep_png(Size size, std::span<const uint16_t> greys) {
  return PngWriter().write(size, PNG_COLOR_TYPE_GRAY, 16, greys.data());
}

std::string encode_palette_png(const Image& indices, std::span<const Color> palette) {
  return PngWriter().write(indices.size(), PNG_COLOR_TYPE_PALETTE, 8, indices.bytes().data(), palette);
}

}  // namespace dtengine
