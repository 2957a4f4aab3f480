// The sums behind the gradient of a direct convolution's weight: dw = g' p, with g the rows of the output's
// gradient and p the rows of patches. If the input has many zeros they are dw' = p' g, where the GEMM can
// skip those. Both give the same bits.
#pragma once

#include "tuned/convolution.h"
#include "tuned/gemm_operands.h"

namespace dtengine::tuned {

class WeightSums {
 public:
  /// Each part has sums of its own. With no parts, nothing is summed.
  WeightSums(const ConvBackward& task, const kernels::Window& window, int64_t parts);

  bool is_transposed() const { return is_transposed_; }

  /// What one thread needs for `product`.
  SumOverRows room_for(int64_t most_rows, Element factors) const {
    return {most_rows, by_part_.size(1), by_part_.size(2), factors};
  }

  /// The part's sums over `count` rows.
  kernels::Gemm product(const SumOverRows& room, int64_t part, Rows gradients, Rows patches,
                        int64_t count) const;

  /// The sum of the parts, in the weight's shape.
  at::Tensor gradient() const;

 private:
  std::array<int64_t, 4> sizes_;  ///< Of the weight, with its channels last.
  bool is_transposed_ = false;
  at::Tensor by_part_;
};

}  // namespace dtengine::tuned
