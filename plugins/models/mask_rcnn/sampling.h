#pragma once

#include <ATen/ATen.h>

namespace rcnn {

struct Sampled {
  at::Tensor positives;  ///< Indices, in order.
  at::Tensor negatives;
};

/// Draws `count` candidates, of which at most `positive_share` are positive. `labels` are above 0 for those,
/// 0 for the background, and below it for those to ignore. It draws as torchvision does, so equal seeds give
/// equal samples.
inline Sampled sample_candidates(const at::Tensor& labels, int64_t count, double positive_share) {
  const auto draw = [](const at::Tensor& is_eligible, int64_t most) {
    const at::Tensor eligible = is_eligible.nonzero().flatten();
    return std::get<0>(
        eligible.index_select(0, at::randperm(eligible.numel(), eligible.options()).slice(0, 0, most))
            .sort());
  };
  const at::Tensor positives =
      draw(labels.gt(0), static_cast<int64_t>(static_cast<double>(count) * positive_share));
  return {.positives = positives, .negatives = draw(labels.eq(0), count - positives.numel())};
}

/// Summed smooth L1, with the beta that both stages use.
inline at::Tensor box_error(const at::Tensor& offsets, const at::Tensor& targets) {
  return at::smooth_l1_loss(offsets, targets.to(offsets.dtype()), at::Reduction::Sum, 1.0 / 9);
}

}  // namespace rcnn
