#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <new>
#include <string>

#include "dtengine/error.h"
#include "engine/data/decode.h"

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

  Image read() {
    if (info_ == nullptr) throw std::bad_alloc();
    int passes = 0;
    guarded([&] {
      png_set_read_fn(png_, this, &supply);
      png_read_info(png_, info_);
      // Stored values are taken as they are, with no gamma and no blending, as PyTorch's users get them.
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    Image image({.height = static_cast<int>(png_get_image_height(png_, info_)),
                 .width = static_cast<int>(png_get_image_width(png_, info_))},
                3);
    guarded([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < image.size().height; ++y) png_read_row(png_, image.row(y), nullptr);
      }
    });
    return image;
  }

 private:
  /// libpng reports errors by a jump, so `calls` must create nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      throw InputError("damaged PNG (" + reason_ + "); replace or remove the file");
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
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png(std::span<const uint8_t> file) {
  return PngReader(file).read();
}

}  // namespace dtengine
