#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace dtengine {

struct Size {
  int height = 0;
  int width = 0;

  bool operator==(const Size&) const = default;
  /// "224x320 (height x width)"
  std::string text() const;
};

/// Whole pixels of an image. It may reach past the edges.
struct Rectangle {
  int top = 0;
  int left = 0;
  Size size;
};

/// 8-bit pixels, row by row, channels interleaved, with no gaps.
class Image {
 public:
  /// Anything larger is refused before memory is taken for it.
  static constexpr int64_t kMaxPixels = int64_t{1} << 28;

  Image() = default;
  /// The pixels start undefined. Throws InputError for an empty or oversized image.
  Image(Size size, int channels);

  Size size() const { return size_; }
  int channels() const { return channels_; }
  size_t row_bytes() const { return static_cast<size_t>(size_.width) * channels_; }

  std::span<uint8_t> bytes() { return {pixels_.get(), row_bytes() * size_.height}; }
  std::span<const uint8_t> bytes() const { return {pixels_.get(), row_bytes() * size_.height}; }
  uint8_t* row(int y) { return pixels_.get() + (y * row_bytes()); }
  const uint8_t* row(int y) const { return pixels_.get() + (y * row_bytes()); }

  /// A copy of `area`, black where it lies outside the image.
  Image crop(const Rectangle& area) const;

 private:
  Size size_;
  int channels_ = 0;
  std::unique_ptr<uint8_t[]> pixels_;  // NOLINT(modernize-avoid-c-arrays): a vector would zero them first.
};

}  // namespace dtengine
