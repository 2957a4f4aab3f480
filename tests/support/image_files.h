// Encodes files for tests to read.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dtengine/image.h"

namespace dtengine::test {

/// One, three or four channels: grey, RGB, or CMYK as Adobe stores it. At the highest quality.
std::string jpeg_file(const Image& image, bool progressive = false);
/// One to four channels: grey, grey and alpha, RGB, RGBA.
std::string png_file(const Image& image);
std::string idx_file(const std::vector<uint32_t>& shape, const std::string& values);
std::string gzipped(const std::string& content);

Image plain_image(Size size, uint8_t level);

inline std::span<const uint8_t> bytes_of(const std::string& file) {
  return {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
}

}  // namespace dtengine::test
