// EXIF's eight orientations.
#pragma once

#include "dtengine/image.h"
#include "engine/util/bytes.h"

namespace dtengine {

/// From an EXIF block, with or without its "Exif" prefix. 1, which is upright, if it gives none or is
/// damaged.
int exif_orientation(Bytes block);

inline bool is_sideways(int orientation) {
  return orientation >= 5;
}

/// Where the points of a stored image of `size` go when it is turned upright.
Affine upright_motion(int orientation, Size size);
Image turned_upright(Image image, int orientation);

}  // namespace dtengine
