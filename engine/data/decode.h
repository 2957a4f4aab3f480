#pragma once

#include <cstdint>
#include <span>

#include "dtengine/image.h"

namespace dtengine {

/// A JPEG or PNG file, told by its content, as 8-bit RGB. Throws InputError with the reason.
Image decode_image(std::span<const uint8_t> file);

Image decode_jpeg(std::span<const uint8_t> file);
Image decode_png(std::span<const uint8_t> file);

}  // namespace dtengine
