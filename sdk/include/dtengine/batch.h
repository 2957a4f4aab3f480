// What models and metrics are given, and what they give back.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "dtengine/image.h"

namespace dtengine {

using NamedTensors = std::map<std::string, at::Tensor>;

struct Images {
  at::Tensor pixels;        ///< [N, C, H, W], normalised, on the model's device.
  std::vector<Size> sizes;  ///< Each image's own size; any padding is below it and to its right.
};

/// The objects of one image, true or predicted.
struct Instances {
  at::Tensor boxes;   ///< [K, 4] float: left, top, right, bottom, in pixels of the batch.
  at::Tensor labels;  ///< [K] int64, from 0, with no background class.
  at::Tensor scores;  ///< [K] float; predictions only.
};

struct Batch {
  Images images;
  at::Tensor labels;                 ///< [N] int64, if the data labels whole images.
  std::vector<Instances> instances;  ///< One for each image, if the data has objects.
  std::vector<int64_t> indices;      ///< Of the samples in their data set.

  int64_t size() const { return std::ssize(indices); }
};

struct Predictions {
  at::Tensor logits;                 ///< [N, classes], from a classifier.
  std::vector<Instances> instances;  ///< One for each image, from a detector.
};

}  // namespace dtengine
