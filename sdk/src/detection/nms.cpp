// Boxes are sorted by group and then by score. Which later box each one would suppress is found in parallel,
// as rows of bits, and one pass over the rows then decides.
#include <ATen/ATen.h>
#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>

#include "detection/gpu_kernels.h"
#include "detection/gpu_stream.h"
#include "dtengine/detection/boxes.h"

namespace dtengine {
namespace {

using detection::kBoxesInWord;

/// On the CPU, only the rows of boxes that are kept are ever computed, and each group is a task.
template <class T>
void suppress_on_cpu(const T* boxes, const int64_t* groups, int64_t count, double threshold, int64_t most,
                     bool* is_kept) {
  std::vector<int64_t> starts;
  for (int64_t i = 0; i <= count; ++i) {
    if (i == 0 || i == count || groups[i] != groups[i - 1]) starts.push_back(i);
  }
  at::parallel_for(0, std::ssize(starts) - 1, 1, [&](int64_t first, int64_t last) {
    for (int64_t group = first; group < last; ++group) {
      const int64_t start = starts[group];
      const int64_t size = starts[group + 1] - start;
      std::vector<uint64_t> removed(at::divup(size, kBoxesInWord));
      for (int64_t i = 0, kept = 0; i < size && kept < most; ++i) {
        if (((removed[i / kBoxesInWord] >> (i % kBoxesInWord)) & 1U) != 0) continue;
        is_kept[start + i] = true;
        ++kept;
        for (int64_t word = i / kBoxesInWord; word < std::ssize(removed); ++word)
          removed[word] |=
              detection::overlap_word(boxes + (4 * start), groups + start, size, i, word, threshold);
      }
    }
  });
}

template <class T>
void suppress_on_gpu(const at::Tensor& boxes, const at::Tensor& groups, double threshold, bool* is_kept) {
  const int64_t count = boxes.size(0);
  at::Tensor bits = at::empty({count, at::divup(count, kBoxesInWord)}, groups.options());
  detection::on_gpu_of(boxes, [&](auto stream) {
    detection::find_overlaps_on_gpu(boxes.const_data_ptr<T>(), groups.const_data_ptr<int64_t>(), count,
                                    threshold, static_cast<uint64_t*>(bits.data_ptr()), stream);
  });
  bits = bits.cpu();
  std::vector<uint64_t> removed(bits.size(1));
  const auto* row = static_cast<const uint64_t*>(bits.const_data_ptr());
  for (int64_t i = 0; i < count; ++i, row += removed.size()) {
    is_kept[i] = ((removed[i / kBoxesInWord] >> (i % kBoxesInWord)) & 1U) == 0;
    for (size_t word = i / kBoxesInWord; is_kept[i] && word < removed.size(); ++word)
      removed[word] |= row[word];
  }
}

}  // namespace

at::Tensor nms(const at::Tensor& boxes, const at::Tensor& scores, const at::Tensor& groups, double threshold,
               int64_t most) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4 && scores.sizes() == at::IntArrayRef(boxes.size(0)),
              "nms needs boxes of [N, 4] and scores of [N], not ", boxes.sizes(), " and ", scores.sizes());
  const at::Tensor by_score = scores.detach().argsort(/*stable=*/true, 0, /*descending=*/true);
  const auto [sorted_groups, places] =
      (groups.defined() ? groups.index_select(0, by_score) : at::zeros_like(by_score))
          .sort(/*stable=*/true, 0, /*descending=*/false);
  const at::Tensor sorted =
      at_least_float(boxes.detach()).index_select(0, by_score.index_select(0, places)).contiguous();
  const at::Tensor group_of = sorted_groups.to(at::kLong).contiguous();

  const at::Tensor is_kept = at::zeros(boxes.size(0), at::kBool);
  AT_DISPATCH_FLOATING_TYPES(sorted.scalar_type(), "nms", [&] {
    if (!sorted.is_cpu())
      return suppress_on_gpu<scalar_t>(sorted, group_of, threshold, is_kept.data_ptr<bool>());
    suppress_on_cpu(sorted.const_data_ptr<scalar_t>(), group_of.const_data_ptr<int64_t>(), sorted.size(0),
                    threshold, most, is_kept.data_ptr<bool>());
  });
  return by_score.index_select(
      0, std::get<0>(places.masked_select(is_kept.to(places.device())).sort()).slice(0, 0, most));
}

}  // namespace dtengine
