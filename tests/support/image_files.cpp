#include "tests/support/image_files.h"

#include <png.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

namespace dtengine::test {

std::string jpeg_file(const Image& image, bool progressive) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = image.size().height;
  info.image_width = image.size().width;
  info.input_components = image.channels();
  info.in_color_space = std::array{JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK}.at(image.channels() - 1);
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int y = 0; y < image.size().height; ++y) {
    auto* row = const_cast<JSAMPROW>(image.row(y));
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(buffer, buffer + size);
  std::free(buffer);
  return file;
}

std::string png_file(const Image& image) {
  png_image info{.version = PNG_IMAGE_VERSION};
  info.height = image.size().height;
  info.width = image.size().width;
  info.format =
      std::array<png_uint_32, 4>{PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA}.at(
          image.channels() - 1);
  size_t size = (2 * image.bytes().size()) + 1024;
  std::string file(size, 0);
  png_image_write_to_memory(&info, file.data(), &size, 0, image.bytes().data(), 0, nullptr);
  file.resize(size);
  return file;
}

std::string idx_file(const std::vector<uint32_t>& shape, const std::string& values) {
  std::string file = {0, 0, 8, static_cast<char>(shape.size())};
  for (const uint32_t length : shape) {
    for (const unsigned shift : {24U, 16U, 8U, 0U}) file += static_cast<char>(length >> shift);
  }
  return file + values;
}

std::string gzipped(const std::string& content) {
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string file(deflateBound(&stream, content.size()), 0);
  stream.next_in = bytes_of(content).data();
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(file.data());
  stream.avail_out = file.size();
  deflate(&stream, Z_FINISH);
  file.resize(stream.total_out);
  deflateEnd(&stream);
  return file;
}

Image plain_image(Size size, uint8_t level) {
  Image image(size, 3);
  std::ranges::fill(image.bytes(), level);
  return image;
}

}  // namespace dtengine::test
