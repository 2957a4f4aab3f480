// Inference through 1x1 convolutions and linear layers. The GEMM applies a layer's function to each tile.
#pragma once

#include "tuned/gemm_operands.h"
#include "tuned/layer_plan.h"

namespace dtengine::tuned {

/// A layer's packed weight and its function. It must be made on the thread that has the FixedWeights.
class FixedPointwise {
 public:
  /// Whether the branch has no norm that uses the batch, and is a product that the GEMM computes on pixels of
  /// `element` where they lie.
  static bool suits(std::span<const Branch> branches, Element element);

  FixedPointwise(const Branch& branch, const LayerPlan& plan, Element element);

  int64_t ins() const { return ins_; }
  int64_t outs() const { return outs_; }
  const kernels::ChannelAffine& ending() const { return ending_; }

  /// output = `count` rows times the weight, without the ending.
  kernels::Gemm product(Rows rows, int64_t count, Rows output) const {
    return weight_->product(rows, count, output);
  }

 private:
  int64_t ins_;
  int64_t outs_;
  std::shared_ptr<const Panels> weight_;
  std::shared_ptr<const ChannelFunction> function_;
  kernels::ChannelAffine ending_;
};

/// Pixels without gaps.
struct PointwiseInput {
  Values stored;
  int64_t pixels = 0;
  /// Null, or [images, channels]: what the pixels of each image are multiplied by.
  const float* factors = nullptr;
  int64_t pixels_in_image = 1;
};

/// One layer after the other, of which the last adds `residual` unless that is null. A pixel's result depends
/// on no other pixel, and not on the number of threads.
void infer_pointwise(std::span<const FixedPointwise> layers, const PointwiseInput& input, Values residual,
                     Values output);

}  // namespace dtengine::tuned
