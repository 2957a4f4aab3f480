#pragma once

#include "engine/device/device.h"
#include "engine/model/assembly.h"
#include "engine/util/json.h"

namespace dtengine {

/// The model's predictions for a normalised batch, with the detections in the stored images' pixels.
///
/// Padding changes what a detector sees near the edges, so each image gets only what it would get alone.
Predictions predict(const Network& network, const Batch& batch, const Device& device);

/// One image's detections, in the stored image's pixels.
std::vector<Object> objects_of(const Instances& found, const Original& original);

/// As in COCO's files.
Json mask_json(const Mask& mask);

}  // namespace dtengine
