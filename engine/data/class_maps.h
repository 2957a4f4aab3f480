// From the masks of objects to a class for each pixel.
#pragma once

#include <span>
#include <vector>

#include "dtengine/dataset.h"

namespace dtengine {

/// Fills the sample's objects into a map of `size`. `labels` has the map's label for each object's label, and
/// `background` is that of the other pixels, or kNoLabel.
///
/// A later object covers an earlier one, unless it is the larger and would hide nearly all of it. The box of
/// an object without a mask is unlabelled, since only some of its pixels are the object's.
Field filled_class_map(const StoredSample& sample, Size size, std::span<const int64_t> labels,
                       int64_t background);

}  // namespace dtengine
