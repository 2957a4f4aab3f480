// Training works on fixed shapes, so that the host need not wait for a GPU to learn how many candidates there
// are.
#pragma once

#include <ATen/ATen.h>

namespace rcnn {

/// [N, S] slots: each image's positives in order, then its negatives, then unused ones.
struct Sampled {
  at::Tensor candidates;
  at::Tensor is_positive;
  at::Tensor is_used;
};

/// [N, M] bool: for each image up to `most` [N, 1] of those that are eligible, and never over `limit`.
inline at::Tensor draw_on_gpu(const at::Tensor& is_eligible, const at::Tensor& most, int64_t limit) {
  const at::Tensor keys =
      at::rand(is_eligible.sizes(), most.options().dtype(at::kFloat)).masked_fill_(~is_eligible, -1);
  const at::Tensor best = std::get<1>(keys.topk(limit, 1));
  return at::zeros_like(is_eligible).scatter(1, best, at::arange(limit, most.options()).lt(most)) &
         is_eligible;
}

/// [N, M] of 2 for a positive that is drawn, 1 for a negative, and otherwise 0.
inline at::Tensor draw(const at::Tensor& labels, int64_t count, int64_t most_positives) {
  if (!labels.is_cpu()) {
    const int64_t limit = std::min(count, labels.size(1));
    const at::Tensor positives =
        draw_on_gpu(labels.gt(0), labels.new_full({labels.size(0), 1}, most_positives), limit);
    return (2 * positives) + draw_on_gpu(labels.eq(0), count - positives.sum(1, /*keepdim=*/true), limit);
  }
  // As torchvision draws them, so equal seeds give equal samples.
  at::Tensor kinds = at::zeros_like(labels);
  for (int64_t image = 0; image < labels.size(0); ++image) {
    const auto mark = [&](const at::Tensor& is_eligible, int64_t most, int kind) {
      const at::Tensor eligible = is_eligible.nonzero().flatten();
      const at::Tensor order = at::randperm(eligible.numel(), eligible.options()).slice(0, 0, most);
      kinds[image].index_fill_(0, eligible.index_select(0, order), kind);
      return order.numel();
    };
    const int64_t positives = mark(labels[image].gt(0), most_positives, 2);
    mark(labels[image].eq(0), count - positives, 1);
  }
  return kinds;
}

/// Draws `count` candidates of each image. `labels` [N, M] are above 0 for positives, 0 for the background,
/// and below it for those to ignore.
inline Sampled sample_candidates(const at::Tensor& labels, int64_t count, int64_t most_positives) {
  const auto [kinds, candidates] =
      draw(labels, count, most_positives).to(at::kByte).sort(/*stable=*/true, 1, /*descending=*/true);
  const at::Tensor drawn = kinds.slice(1, 0, count);
  return {.candidates = candidates.slice(1, 0, count), .is_positive = drawn.eq(2), .is_used = drawn.gt(0)};
}

/// [N, M, 4] from [N, all, 4].
inline at::Tensor take_boxes(const at::Tensor& boxes, const at::Tensor& indices) {
  return boxes.gather(1, indices.unsqueeze(2).expand({-1, -1, 4}));
}

/// Smooth L1 with the beta that both stages use, summed over the boxes that count.
inline at::Tensor box_error(const at::Tensor& offsets, const at::Tensor& targets, const at::Tensor& counts) {
  const auto counted = [&](const at::Tensor& values) { return at::where(counts.unsqueeze(-1), values, 0); };
  return at::smooth_l1_loss(counted(offsets), counted(targets.to(offsets.dtype())), at::Reduction::Sum,
                            1.0 / 9);
}

}  // namespace rcnn
