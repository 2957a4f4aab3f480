#include <array>
#include <csetjmp>
#include <cstdio>
// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/data/decode.h"

namespace dtengine {
namespace {

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = &give_up;
    errors_.emit_message = &judge_warning;
    guarded([this] { jpeg_create_decompress(&info_); });
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  /// RGB, or the four inverted inks of a CMYK or YCCK file.
  Image read(std::span<const uint8_t> file) {
    guarded([&] {
      jpeg_mem_src(&info_, file.data(), file.size());
      jpeg_read_header(&info_, TRUE);
    });
    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    Image image(
        {.height = static_cast<int>(info_.image_height), .width = static_cast<int>(info_.image_width)},
        has_inks ? 4 : 3);
    guarded([&] {
      jpeg_start_decompress(&info_);
      while (info_.output_scanline < info_.output_height) {
        JSAMPROW row = image.row(static_cast<int>(info_.output_scanline));
        jpeg_read_scanlines(&info_, &row, 1);
      }
    });
    return image;
  }

 private:
  /// libjpeg reports errors by a jump, so `calls` must create nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(on_error_) != 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
      std::array<char, JMSG_LENGTH_MAX> message{};
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
      throw InputError(concat("damaged JPEG (", message.data(), "); replace or remove the file"));
    }
    calls();
  }

  static void give_up(j_common_ptr info) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    std::longjmp(static_cast<JpegReader*>(info->client_data)->on_error_, 1);
  }

  /// Cameras write stray bytes and odd markers, which are harmless. A cut file would come out half grey.
  static void judge_warning(j_common_ptr info, int level) {
    if (level < 0 && info->err->msg_code == JWRN_JPEG_EOF) give_up(info);
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
};

Image inks_to_rgb(const Image& inks) {
  Image rgb(inks.size(), 3);
  const uint8_t* from = inks.bytes().data();
  for (uint8_t* to = rgb.bytes().data(); to != std::to_address(rgb.bytes().end()); to += 3, from += 4) {
    for (int c = 0; c < 3; ++c) to[c] = static_cast<uint8_t>(((from[c] * from[3]) + 127) / 255);
  }
  return rgb;
}

}  // namespace

Image decode_jpeg(std::span<const uint8_t> file) {
  Image image = JpegReader().read(file);
  return image.channels() == 4 ? inks_to_rgb(image) : std::move(image);
}

}  // namespace dtengine
