// The products of a Winograd convolution, one at each position of a tile, and the kernels that they take.
#pragma once

#include "kernels/winograd_transforms.h"
#include "tuned/workspace.h"

namespace dtengine::tuned::winograd {

using kernels::kTilePositions;
using kernels::Planes;

inline constexpr int64_t kTaps = 9;

/// What the GEMM multiplies. With bfloat16 the error would be ten times that of a direct convolution in
/// bfloat16, and with int16 it is about the same.
enum class Factors : uint8_t { kFloat, kInt16 };

/// Room for a matrix at each position.
class PlaneBuffer {
 public:
  /// Each plane has room for `rows` rows of `columns` values, or of `other_columns`.
  PlaneBuffer(int64_t rows, int64_t columns, int64_t other_columns = 0, int64_t spare_planes = 0)
      : plane_stride_(
            spread_stride(rows * std::max(row_stride_for(columns), row_stride_for(other_columns)))) {
    // Products read to the end of a cache line, where a stray subnormal would be slow.
    const int64_t size = (kTilePositions + spare_planes) * plane_stride_;
    storage_ = columns % kLine == 0 ? at::empty({size}, at::kFloat) : at::zeros({size}, at::kFloat);
    planes = Planes::spaced(storage_.data_ptr<float>(), row_stride_for(columns), plane_stride_);
  }

  static int64_t row_stride_for(int64_t columns) {
    return columns <= 64 && columns % kLine == 0 ? columns : spread_stride(columns);
  }

  float* spare_plane(int64_t index) const {
    return planes.at[0] + ((kTilePositions + index) * plane_stride_);
  }

  Planes planes;

 private:
  int64_t plane_stride_;
  at::Tensor storage_;
};

inline int64_t count_tiles(const kernels::Images& images) {
  return images.count * kernels::tiles_along(images.height) * kernels::tiles_along(images.width);
}

/// Applies one of kernels/winograd_transforms.h's transforms, on all free threads.
template <class Transform>
void transform_tiles(Transform transform, const kernels::Images& images, int64_t first, int64_t count,
                     const Planes& planes) {
  at::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    transform(images, first + begin, end - begin,
              begin == 0 ? planes : planes.after(kernels::TileGrid(images).users(first, begin)));
  });
}

/// Its transformed kernels fit in no core's cache, and nor do the planes of a block.
inline bool is_wide(int64_t ins, int64_t outs) {
  return ins * outs >= int64_t{256} * 256;
}

/// The weight, as `multiply_planes` takes it.
at::Tensor transform_kernels(const at::Tensor& any_weight, Factors factors);
/// The input's gradient is the output's, convolved with the kernels turned half a turn.
at::Tensor transform_turned(const at::Tensor& any_weight, Factors factors);

/// The products of a block of tiles, at each position. Either of the two may be left out.
struct BlockProducts {
  std::array<int64_t, kTilePositions> tiles{};  ///< How many use each position.
  int64_t ins = 0;
  int64_t outs = 0;
  Factors factors = Factors::kFloat;

  /// [tiles, ins], with room for [tiles, outs], and a spare plane for each thread that shares the positions.
  const PlaneBuffer* bordered = nullptr;
  /// If they are given, the result is [tiles, outs] = bordered * kernels.
  const at::Tensor* transformed_kernels = nullptr;

  /// If they are given, the sums [ins, outs] are bordered' * bare, and the result takes the place of `bare`.
  const Planes* bare = nullptr;
  const Planes* sums = nullptr;
  bool adds_to_sums = false;
};

/// Gives the result. Each of its planes overwrites one that has just been read, and so is still in cache.
Planes multiply_planes(const BlockProducts& block);

}  // namespace dtengine::tuned::winograd
