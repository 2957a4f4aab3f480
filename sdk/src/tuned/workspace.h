// What the tuned layers share: views of tensors, scratch matrices, and a way to divide work among threads.
#pragma once

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <bit>

#include "kernels/images.h"

namespace dtengine::tuned {

using kernels::Element;
using kernels::kLine;
using kernels::Values;

/// Null for an undefined tensor.
inline Values values_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.const_data_ptr(),
          tensor.scalar_type() == at::kBFloat16 ? Element::kBfloat16 : Element::kFloat};
}

/// Of a channels-last [N, C, H, W].
inline kernels::Images images_of(const at::Tensor& tensor) {
  return {.data = values_of(tensor),
          .count = tensor.size(0),
          .height = tensor.size(2),
          .width = tensor.size(3),
          .channels = tensor.size(1)};
}

inline int64_t pixels_of(const at::Tensor& images) {
  return images.numel() / images.size(1);
}

inline at::Tensor new_images(at::IntArrayRef sizes, const at::Tensor& like) {
  return at::empty(sizes, like.scalar_type(), at::MemoryFormat::ChannelsLast);
}

/// At least `floats`, as an odd number of cache lines: rows that far apart use all of the cache's sets.
inline int64_t spread_stride(int64_t floats) {
  return (at::divup(floats, kLine) | 1) * kLine;
}

/// A matrix whose rows can be read to the end of their last cache line. Its stride counts cells of four
/// bytes.
class Scratch {
 public:
  Scratch(int64_t rows, int64_t columns, int64_t row_stride, Element element = Element::kFloat)
      : storage_(at::empty({rows * row_stride}, at::kFloat)),
        data_(storage_.data_ptr<float>()),
        stride_(row_stride),
        element_(element) {
    const int64_t in_cell = values(0).in_cell();
    if (columns % (kLine * in_cell) == 0) return;
    // Whatever lay there might be subnormal, which is slow to multiply, or spoil the last of an odd number.
    for (int64_t i = 0; i < rows; ++i) std::fill(row(i) + (columns / in_cell), row(i + 1), 0.0F);
  }
  Scratch(int64_t rows, int64_t columns, Element element = Element::kFloat)
      : Scratch(rows, columns, spread_stride(cells_for(columns, element)), element) {}

  static int64_t cells_for(int64_t values, Element element) {
    return at::divup(values, Values(nullptr, element).in_cell());
  }

  float* row(int64_t index) const { return data_ + (index * stride_); }
  int64_t stride() const { return stride_; }
  Values values(int64_t index) const { return {row(index), element_}; }
  int64_t stride_in_values() const { return stride_ * values(0).in_cell(); }

 private:
  at::Tensor storage_;
  float* data_;
  int64_t stride_;
  Element element_;
};

/// Items cut into blocks that fit in cache, and blocks into parts, each of which has its own running sums.
///
/// The cut depends on the shape alone, and parts' sums are added in order, so the number of threads cannot
/// change a result. If there are enough parts, threads take whole ones. If not, they share each stage of
/// each block. The same loops do both: at::parallel_for runs serially when it is inside another.
class Partition {
 public:
  static constexpr int64_t kMostParts = 64;

  /// Blocks have about `block_size` items or fewer, and start at multiples of `unit`.
  Partition(int64_t items, int64_t block_size, int64_t unit = 1, int64_t most_parts = kMostParts)
      : items_(items), unit_(unit), units_(at::divup(items, unit)) {
    const int64_t blocks = at::divup(units_, std::max<int64_t>(block_size / unit, 1));
    parts_ = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::max<int64_t>(std::min({blocks, most_parts, kMostParts}), 1)));
    blocks_in_part_ = std::max<int64_t>(at::divup(blocks, parts_), 1);
  }

  int64_t parts() const { return parts_; }
  int64_t largest_block() const { return at::divup(units_, parts_ * blocks_in_part_) * unit_; }

  /// Calls work(first part, end of parts), once on each thread that is used.
  template <class Work>
  void share(const Work& work) const {
    at::parallel_for(0, parts_, parts_ >= at::get_num_threads() ? 1 : parts_, work);
  }

  /// Calls visit(part, first item, count) for each block of those parts, in order.
  template <class Visit>
  void for_each_block(int64_t first_part, int64_t end_part, const Visit& visit) const {
    const auto start = [&](int64_t block) {
      return std::min(units_ * block / (parts_ * blocks_in_part_) * unit_, items_);
    };
    for (int64_t block = first_part * blocks_in_part_; block < end_part * blocks_in_part_; ++block) {
      const int64_t first = start(block);
      if (const int64_t count = start(block + 1) - first; count > 0)
        visit(block / blocks_in_part_, first, count);
    }
  }

  /// Both, for work that has no stages to share.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    at::parallel_for(0, parts_, 1, [&](int64_t first, int64_t end) { for_each_block(first, end, visit); });
  }

 private:
  int64_t items_;
  int64_t unit_;
  int64_t units_;
  int64_t parts_;
  int64_t blocks_in_part_;
};

/// The sum over the first dimension of a contiguous tensor, in order.
inline at::Tensor sum_of_parts(const at::Tensor& by_part) {
  const int64_t parts = by_part.size(0);
  if (parts == 1) return by_part[0];
  at::Tensor total = at::empty_like(by_part[0]);
  const int64_t size = total.numel();
  const auto* terms = by_part.const_data_ptr<float>();
  auto* sums = total.data_ptr<float>();
  Partition(size, 2048, kLine).for_each_block([&](int64_t /*part*/, int64_t first, int64_t count) {
    std::copy_n(terms + first, count, sums + first);
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = first; i < first + count; ++i) sums[i] += terms[(part * size) + i];
    }
  });
  return total;
}

}  // namespace dtengine::tuned
