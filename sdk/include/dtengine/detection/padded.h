// A batch's true objects as a few tensors, so that a loss can match all images at once. None of this makes
// the host wait for a GPU, and its number of kernel launches does not depend on the batch size.
#pragma once

#include "dtengine/batch.h"

namespace dtengine {

/// Each image's objects, padded to the G of the image that has most. G is at least 1.
class PaddedInstances {
 public:
  PaddedInstances(const std::vector<Instances>& instances, at::ScalarType box_type);

  /// [N, G, M] with `candidates` of [M, 4] or [N, M, 4], and -1 for padding.
  at::Tensor iou(const at::Tensor& candidates) const;
  /// [N, M, 4], from [N, M] indices among each image's own objects.
  at::Tensor boxes_of(const at::Tensor& objects) const;
  /// [R, size, size]: RoIAlign of `regions` [R, 4] on the masks of `objects` [R], which count through N x G.
  at::Tensor crop_masks(const at::Tensor& regions, const at::Tensor& objects, int64_t size) const;

  at::Tensor boxes;     ///< [N, G, 4]
  at::Tensor labels;    ///< [N, G]
  at::Tensor is_real;   ///< [N, G] bool
  at::Tensor has_mask;  ///< [N, G] bool

 private:
  std::vector<at::Tensor> masks_;
};

}  // namespace dtengine
