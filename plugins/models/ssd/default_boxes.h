#pragma once

#include <ATen/ATen.h>

#include <cmath>
#include <vector>

namespace ssd {

/// The default boxes of one feature map.
struct LevelBoxes {
  int64_t cells = 0;  ///< Along each side.
  double step = 0;
  double size = 0;
  double next_size = 0;
  int64_t shapes = 4;  ///< Two squares, then a pair for each ratio from 2 up.

  /// [shapes * cells * cells, 4] of centre and size, as shares of the image, by shape, then row, then column.
  at::Tensor boxes(double image_size) const {
    std::vector<std::pair<double, double>> sides = {
        {size, size}, {std::sqrt(size * next_size), std::sqrt(size * next_size)}};
    for (int ratio = 2; std::ssize(sides) < shapes; ++ratio) {
      const double root = std::sqrt(ratio);
      sides.insert(sides.end(), {{size * root, size / root}, {size / root, size * root}});
    }
    std::vector<double> numbers;
    for (const auto& [width, height] : sides) {
      for (int row = 0; row < cells; ++row) {
        for (int column = 0; column < cells; ++column)
          numbers.insert(numbers.end(), {(column + 0.5) * step, (row + 0.5) * step, width, height});
      }
    }
    return (at::tensor(numbers).view({-1, 4}) / image_size).clamp(0, 1);
  }
};

/// For maps with these numbers of cells. At 300 pixels, with six maps, they are NVIDIA's.
inline std::vector<LevelBoxes> plan_boxes(const std::vector<int64_t>& cells, int64_t image_size,
                                          int64_t first_stride) {
  const int64_t count = std::ssize(cells);
  const auto side = static_cast<double>(image_size);
  // 7% of the image, then even steps from 15% to 105%.
  const auto size_at = [&](int64_t level) {
    return side *
           (level == 0 ? 7
                       : 15 + (90.0 * static_cast<double>(level - 1) /
                               static_cast<double>(std::max<int64_t>(count - 1, 1)))) /
           100;
  };
  std::vector<LevelBoxes> levels;
  for (int64_t i = 0; i < count; ++i) {
    // The last two maps come from unpadded convolutions, so their cells just divide the image.
    const bool is_strided = i < count - 2;
    levels.push_back(
        {.cells = cells[i],
         .step = is_strided ? static_cast<double>(first_stride << i) : side / static_cast<double>(cells[i]),
         .size = size_at(i),
         .next_size = size_at(i + 1),
         .shapes = i > 0 && is_strided ? 6 : 4});
  }
  return levels;
}

}  // namespace ssd
