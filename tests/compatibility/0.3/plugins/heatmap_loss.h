#pragma once

#include <ATen/ATen.h>

#include "dtengine/error.h"
#include "dtengine/loss.h"
#include "points.h"

namespace keypoints {

/// As in Mask R-CNN: each point is a choice of one pixel.
class HeatmapLoss : public dtengine::Loss {
 public:
  at::Tensor sum(const dtengine::Predictions& predictions, const dtengine::Batch& batch,
                 double label_smoothing) const override {
    if (!batch.fields.contains(kField)) throw dtengine::InputError("it needs data with keypoints");
    const at::Tensor heatmaps = predictions.logits.flatten(0, 1);
    const at::Tensor points = batch.fields.at(kField).flatten(0, 1).to(at::kLong);
    const at::Tensor columns = points.select(1, 0).clamp(0, heatmaps.size(2) - 1);
    const at::Tensor rows = points.select(1, 1).clamp(0, heatmaps.size(1) - 1);
    const at::Tensor each =
        at::cross_entropy_loss(heatmaps.flatten(1), (rows * heatmaps.size(2)) + columns, {},
                               at::Reduction::None, /*ignore_index=*/-1, label_smoothing);
    return (each * visible(batch)).sum();
  }

  /// The engine divides by the visible points of the whole step, over all ranks.
  at::Tensor count(const dtengine::Batch& batch) const override { return visible(batch).sum(); }

 private:
  static at::Tensor visible(const dtengine::Batch& batch) {
    return batch.fields.at(kField).select(2, 2).ne(0).flatten();
  }
};

}  // namespace keypoints
