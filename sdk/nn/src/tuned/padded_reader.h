#pragma once

#include <span>

#include "kernels/depthwise.h"
#include "tuned/pixel_source.h"

namespace dtengine::tuned {

/// One thread's view of a source, as the rows that kernels/depthwise.h takes. It expects to move forward, and
/// fetches ahead.
class PaddedReader {
 public:
  /// The margins serve each of the windows' horizontal axes.
  PaddedReader(const PixelSource& source, std::span<const kernels::WindowAxis> axes);

  /// Valid for those pixels, which are whole rows, until others are read.
  const kernels::PaddedRows& read(PixelRange pixels);

 private:
  void make_room(int64_t rows);
  void fill(int64_t row);

  const PixelSource& source_;
  kernels::Images images_;
  int64_t left_margin_ = 0;  ///< In values.
  kernels::PaddedRows rows_;
  int64_t first_held_ = 0;
  int64_t end_held_ = 0;
  at::Tensor storage_;
  at::Tensor narrow_row_;  ///< For bfloat16 that is computed, on its way to float32.
};

}  // namespace dtengine::tuned
