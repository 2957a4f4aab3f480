// What the rules for recipes need to know of the training data. The same data always gives the same facts.
#pragma once

#include "engine/data/sample_source.h"

namespace dtengine {

struct DataFacts {
  int64_t images = 0;
  int64_t classes = 0;
  int channels = 3;
  bool is_spatial = false;  ///< Whether the annotations are tied to places in the image.
  Size usual_size;          ///< The size with the median area and the median aspect ratio.
  /// The size into which nearly all images fit if they are scaled to the usual area. It is larger than the
  /// usual size where shapes are mixed, such as portraits and landscapes.
  Size enclosing_size;
  /// The median of each image's longer side over its shorter side.
  double elongation = 1;
  int64_t most_objects = 0;  ///< In one image.
  /// An object's side is the root of its box's area, in an image that is scaled to the usual size. These are
  /// the median and the tenth percentile, or 0 without objects. A class map counts as one object, with the
  /// mean width of its regions.
  double object_side = 0;
  double small_object_side = 0;
};

/// Sizes and objects are those of a few images. Throws InputError if none of them can be read.
DataFacts measure_data(const SampleSource& source);

/// The side of a square with that area.
double mean_side(Size size);

}  // namespace dtengine
