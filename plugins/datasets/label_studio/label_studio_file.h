// Label Studio's JSON, JSON-MIN and CSV: rectangles, polygons, ellipses, brush strokes and choices.
#pragma once

#include "plugins/datasets/common/annotation_file.h"

namespace dtengine {

const AnnotationFormat& label_studio_format();

}  // namespace dtengine
