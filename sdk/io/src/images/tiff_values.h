// The samples of a TIFF page as numbers, in any layout. libtiff's own conversion to RGBA keeps only the first
// band of a grey image, takes signed values for unsigned, and refuses floats.
#pragma once

#include <tiffio.h>

#include <optional>

#include "dtengine/io/levels.h"

namespace dtengine {

template <class T>
T tiff_field(TIFF* tiff, uint32_t tag, T otherwise = {}) {
  TIFFGetField(tiff, tag, &otherwise);
  return otherwise;
}

Size tiff_page_size(TIFF* tiff);

/// Every band of the current page is a channel. Nothing if libtiff fails to read it. Throws InputError for a
/// type that is not supported.
std::optional<DeepImage> read_tiff_values(TIFF* tiff);
/// The same for a page of unsigned bytes, in half the memory.
std::optional<Image> read_tiff_bytes(TIFF* tiff);

}  // namespace dtengine
