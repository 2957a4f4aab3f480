#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>
// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include "dtengine/error.h"
#include "dtengine/io/formats.h"
#include "dtengine/io/orientation.h"
#include "images/jpeg_entropy.h"

namespace dtengine {
namespace {

/// Each scan of a progressive file costs a pass over the image. Ordinary ones have about ten.
constexpr int kMaxScans = 500;
/// Colour is interpolated between neighbours, so the columns at the ends of a cut-out are not the whole's.
constexpr int kCropMargin = 4;
constexpr int kMaxFilesPerReader = 64;

/// Turns libjpeg's errors, which it reports by a jump, into exceptions.
class JpegErrors {
 public:
  template <class Info>
  void attach(Info& info) {
    info.err = jpeg_std_error(&manager_);
    info.client_data = this;
    manager_.error_exit = &give_up;
    manager_.emit_message = &judge_warning;
  }

  /// `calls` must create nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(on_error_) != 0) throw_damaged("JPEG", message_.data());
    calls();
  }

  static void give_up(j_common_ptr info) {
    auto* self = static_cast<JpegErrors*>(info->client_data);
    info->err->format_message(info, self->message_.data());
    std::longjmp(self->on_error_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

 private:
  /// Cameras write stray bytes and odd markers, which are harmless. A cut file would come out half grey.
  static void judge_warning(j_common_ptr info, int level) {
    if (level >= 0 || info->is_decompressor == FALSE) return;
    const auto& reader = *reinterpret_cast<j_decompress_ptr>(info);
    const int code = info->err->msg_code;
    // Some encoders end a few bits early, which costs a block or two of the last row.
    const bool ends_early = (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC) &&
                            reader.unread_marker == JPEG_EOI &&
                            reader.input_iMCU_row + 1 < reader.total_iMCU_rows;
    if (code == JWRN_JPEG_EOF || ends_early) give_up(info);
  }

  jpeg_error_mgr manager_{};
  std::jmp_buf on_error_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

Image inks_to_rgb(const Image& inks) {
  Image rgb(inks.size(), 3);
  const uint8_t* from = inks.bytes().data();
  for (uint8_t* to = rgb.bytes().data(); to != std::to_address(rgb.bytes().end()); to += 3, from += 4) {
    for (int c = 0; c < 3; ++c) to[c] = static_cast<uint8_t>(((from[c] * from[3]) + 127) / 255);
  }
  return rgb;
}

class JpegReader : JpegErrors {
 public:
  JpegReader() {
    attach(info_);
    guarded([this] { jpeg_create_decompress(&info_); });
    progress_.progress_monitor = &limit_scans;
    info_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  JpegHeader open(Bytes file, bool wants_exif) {
    guarded([&] {
      jpeg_mem_src(&info_, file.data(), file.size());
      if (wants_exif) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    JpegHeader header{.size = {.height = static_cast<int>(info_.image_height),
                               .width = static_cast<int>(info_.image_width)}};
    Image::check_size(header.size);
    const std::string_view scans = as_text(file.last(std::min(info_.src->bytes_in_buffer, file.size())));
    header.has_end_marker = scans.rfind("\xFF\xD9") != std::string_view::npos;
    Bytes exif;
    Bytes xmp;
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes block(marker->data, marker->data_length);
      if (exif.empty() && as_text(block).starts_with("Exif")) exif = block;
      if (as_text(block).starts_with("http://ns.adobe.com/xap/")) xmp = block;
    }
    header.orientation = stated_orientation(exif, xmp);
    return header;
  }

  /// With `tries_own_decoder`, the result only counts unless `has_failed` afterwards.
  JpegPart read(const Box& area, int reduction, bool tries_own_decoder) {
    const bool has_inks = info_.num_components == 4;  // CMYK or YCCK, inverted as Adobe stores them.
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    info_.scale_denom = reduction * info_.scale_num;
    guarded([&] { jpeg_start_decompress(&info_); });
    if (tries_own_decoder && JpegEntropyDecoder::suits(info_)) {
      entropy_ = std::make_unique<JpegEntropyDecoder>(info_);
      JpegEntropyDecoder::replace_method(info_, &decode_mcu);
    }

    const auto within = [](double position, JDIMENSION length) {
      return static_cast<JDIMENSION>(std::clamp<double>(position, 0, length));
    };
    JDIMENSION left = within(std::floor(area.left / reduction) - kCropMargin, info_.output_width);
    JDIMENSION width = within(std::ceil(area.right / reduction) + kCropMargin, info_.output_width) - left;
    const JDIMENSION top = within(std::floor(area.top / reduction), info_.output_height);
    const JDIMENSION bottom = within(std::ceil(area.bottom / reduction), info_.output_height);
    guarded([&] {
      if (width < info_.output_width) jpeg_crop_scanline(&info_, &left, &width);
      if (top > 0) jpeg_skip_scanlines(&info_, top);
    });

    Image image({.height = static_cast<int>(bottom - top), .width = static_cast<int>(width)},
                has_inks ? 4 : 3);
    std::vector<JSAMPROW> rows(bottom - top);
    for (int y = 0; y < std::ssize(rows); ++y) rows[y] = image.row(y);
    guarded([&] {
      for (size_t done = 0; done < rows.size();)
        done += jpeg_read_scanlines(&info_, &rows[done], rows.size() - done);
    });
    return {.pixels = has_inks ? inks_to_rgb(image) : std::move(image),
            .top = static_cast<int>(top),
            .left = static_cast<int>(left)};
  }

  bool has_failed() const { return entropy_ && entropy_->has_failed(); }

  /// Returns whether the reader should read another file.
  bool forget_file() {
    jpeg_abort_decompress(&info_);
    entropy_.reset();
    // A file without tables would get this file's. Their memory is only freed with the reader.
    std::ranges::fill(info_.quant_tbl_ptrs, nullptr);
    std::ranges::fill(info_.dc_huff_tbl_ptrs, nullptr);
    std::ranges::fill(info_.ac_huff_tbl_ptrs, nullptr);
    return ++files_read_ < kMaxFilesPerReader;
  }

 private:
  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
    static_cast<JpegReader*>(static_cast<JpegErrors*>(info->client_data))->entropy_->decode_mcu(blocks);
    return TRUE;
  }

  static void limit_scans(j_common_ptr info) {
    if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number <= kMaxScans) return;
    info->err->msg_code = JERR_BAD_PROG_SCRIPT;
    info->err->msg_parm.i[0] = kMaxScans;
    JpegErrors::give_up(info);
  }

  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct info_{};
  std::unique_ptr<JpegEntropyDecoder> entropy_;
  int files_read_ = 0;
};

class JpegWriter {
 public:
  JpegWriter() {
    errors_.attach(info_);
    errors_.guarded([this] { jpeg_create_compress(&info_); });
  }
  ~JpegWriter() {
    jpeg_destroy_compress(&info_);
    std::free(file_);
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;

  std::string write(const Image& image, int quality) {
    errors_.guarded([&] {
      jpeg_mem_dest(&info_, &file_, &length_);
      info_.image_height = image.size().height;
      info_.image_width = image.size().width;
      info_.input_components = image.channels();
      info_.in_color_space = image.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
      jpeg_set_defaults(&info_);
      jpeg_set_quality(&info_, quality, TRUE);
      jpeg_start_compress(&info_, TRUE);
      jpeg_write_marker(&info_, JPEG_COM, as_bytes(kDrawingMark).data(), kDrawingMark.size());
      for (int y = 0; y < image.size().height; ++y) {
        auto* row = const_cast<uint8_t*>(image.row(y));
        jpeg_write_scanlines(&info_, &row, 1);
      }
      jpeg_finish_compress(&info_);
    });
    return {file_, file_ + length_};
  }

 private:
  JpegErrors errors_;
  jpeg_compress_struct info_{};
  unsigned char* file_ = nullptr;
  unsigned long length_ = 0;
};

}  // namespace

JpegHeader read_jpeg_header(Bytes file) {
  return JpegReader().open(file, /*wants_exif=*/true);
}

JpegPart decode_jpeg(Bytes file, const Box& area, int reduction) {
  constexpr size_t kMinBytesToRepayTables = 4096;
  // libjpeg-turbo asks the processor for its features once for each reader, which is slow in a virtual
  // machine.
  thread_local std::unique_ptr<JpegReader> spare;
  for (bool tries_own_decoder = file.size() >= kMinBytesToRepayTables;; tries_own_decoder = false) {
    std::unique_ptr<JpegReader> reader = spare ? std::move(spare) : std::make_unique<JpegReader>();
    reader->open(file, /*wants_exif=*/false);
    JpegPart part = reader->read(area, reduction, tries_own_decoder);
    const bool has_failed = reader->has_failed();
    if (reader->forget_file()) spare = std::move(reader);
    if (!has_failed) return part;
  }
}

std::string encode_jpeg(const Image& image, int quality) {
  return JpegWriter().write(image, quality);
}

}  // namespace dtengine
