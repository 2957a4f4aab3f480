#include "dtengine/image.h"

#include <algorithm>
#include <cstring>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

std::string Size::text() const {
  return concat(height, 'x', width, " (height x width)");
}

Image::Image(Size size, int channels) : size_(size), channels_(channels) {
  if (size.height < 1 || size.width < 1 || channels < 1) {
    throw InputError(concat("an image of ", size.text(), " with ", channels, " channels is empty"));
  }
  if (int64_t{size.height} * size.width > kMaxPixels) {
    throw InputError(concat("an image of ", size.text(), " is over the limit of ", kMaxPixels, " pixels"));
  }
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  pixels_ = std::make_unique_for_overwrite<uint8_t[]>(row_bytes() * size.height);
}

Image Image::crop(const Rectangle& area) const {
  Image part(area.size, channels_);
  const int top = std::max(area.top, 0);
  const int left = std::max(area.left, 0);
  const int bottom = std::min(area.top + area.size.height, size_.height);
  const int right = std::min(area.left + area.size.width, size_.width);
  if (Size{bottom - top, right - left} != area.size) std::ranges::fill(part.bytes(), 0);
  if (right <= left) return part;

  const auto bytes_of = [this](int pixels) { return static_cast<size_t>(pixels) * channels_; };
  for (int y = top; y < bottom; ++y) {
    std::memcpy(part.row(y - area.top) + bytes_of(left - area.left), row(y) + bytes_of(left),
                bytes_of(right - left));
  }
  return part;
}

}  // namespace dtengine
