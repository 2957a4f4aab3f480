#include "tuned/weight_sums.h"

#include "kernels/im2col.h"
#include "kernels/sparse_gemm.h"

namespace dtengine::tuned {
namespace {

/// The share of a few pixels' values that are not zero.
double sampled_density(const PixelSource& source) {
  const int64_t channels = source.images.size(1);
  const int64_t samples = std::max<int64_t>(1024 / channels, 2);
  std::vector<float> values(samples * channels);
  for (int64_t i = 0; i < samples; ++i)
    source.copy(pixels_of(source.images) * ((2 * i) + 1) / (2 * samples), 1, &values[i * channels], channels);
  return 1 - (static_cast<double>(std::ranges::count(values, 0.0F)) / static_cast<double>(values.size()));
}

bool gains_by_transposing(const ConvBackward& task, int64_t depth) {
  constexpr int64_t kMinPixels = 512;  // They pay for transposing the sums back.
  const int64_t outs = task.shape.out_channels;
  return task.input.images.scalar_type() == at::kFloat &&
         pixels_of(task.output_gradient.images) >= kMinPixels && kernels::gains_by_skipping(0, depth, outs) &&
         kernels::gains_by_skipping(sampled_density(task.input) + 0.05, depth, outs);
}

at::Tensor transpose_of(const at::Tensor& matrix) {
  const int64_t rows = matrix.size(0);
  const int64_t columns = matrix.size(1);
  at::Tensor result = at::empty({columns, rows}, at::kFloat);
  const auto* const from = matrix.const_data_ptr<float>();
  auto* const to = result.data_ptr<float>();
  at::parallel_for(0, at::divup(columns, 4 * kLine), 1, [&](int64_t begin, int64_t end) {
    alignas(64) std::array<float, 4 * kLine * kLine> panel;
    for (int64_t column = begin * 4 * kLine; column < end * 4 * kLine; column += 4 * kLine) {
      const int64_t width = std::min(4 * kLine, columns - column);
      for (int64_t row = 0; row < rows; row += kLine) {
        const int64_t count = std::min(kLine, rows - row);
        kernels::transpose_rows(from + (row * columns) + column, columns, count, width, Element::kFloat,
                                panel.data());
        kernels::copy_rows(panel.data(), kLine, width, count, to + (column * rows) + row, rows);
      }
    }
  });
  return result;
}

}  // namespace

WeightSums::WeightSums(const ConvBackward& task, const kernels::Window& window, int64_t parts)
    : sizes_{task.shape.out_channels, window.down.taps, window.across.taps, task.shape.in_channels} {
  const int64_t outs = task.shape.out_channels;
  const int64_t depth = window.taps() * task.shape.in_channels;
  is_transposed_ = parts > 0 && gains_by_transposing(task, depth);
  by_part_ = at::empty({parts, is_transposed_ ? depth : outs, is_transposed_ ? outs : depth}, at::kFloat);
}

kernels::Gemm WeightSums::product(const SumOverRows& room, int64_t part, Rows gradients, Rows patches,
                                  int64_t count) const {
  const Rows totals{by_part_.data_ptr<float>() + (part * by_part_.stride(0)), by_part_.size(2)};
  return is_transposed_ ? room.product(patches, gradients, count, totals)
                        : room.product(gradients, patches, count, totals);
}

at::Tensor WeightSums::gradient() const {
  const at::Tensor total = sum_of_parts(by_part_);
  return (is_transposed_ ? transpose_of(total) : total).view(sizes_).permute({0, 3, 1, 2});
}

}  // namespace dtengine::tuned
