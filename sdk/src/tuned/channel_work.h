// What kernels/channel_passes.h needs around it: per-channel numbers laid out for it, and exact totals.
#pragma once

#include <array>
#include <vector>

#include "dtengine/layers/activation.h"
#include "kernels/channel_passes.h"
#include "layers/norm_arithmetic.h"
#include "tuned/workspace.h"

namespace dtengine::tuned {

/// Per-channel numbers, repeated to fill the passes' period. All are `otherwise` if the tensor is undefined.
std::vector<float> repeat_channels(const at::Tensor& numbers, int64_t channels, float otherwise);

kernels::Nonlinearity nonlinearity_of(Activation activation);

/// Whether its gradient can be told from its output.
inline bool is_clamp(Activation activation) {
  return nonlinearity_of(activation).curve == kernels::Nonlinearity::Curve::kClamp;
}

/// A NormStep, as the passes want it. Numbers that it lacks change nothing.
class ChannelFunction {
 public:
  ChannelFunction(NormStep step, int64_t channels);

  const NormStep& step() const { return step_; }
  kernels::ChannelAffine with(Activation activation) const;

 private:
  NormStep step_;
  std::vector<float> mean_;
  std::vector<float> scale_;
  std::vector<float> bias_;
};

/// Two totals for each channel. Short runs are summed in float32, and runs in float64, by part and in order.
class ChannelSums {
 public:
  explicit ChannelSums(int64_t channels);

  /// Adds the values and their squares.
  void add_powers(int64_t part, Values values, int64_t pixels);

  /// Adds what pass(totals) does, which sums no more than a block of `channel_blocks`.
  template <class Pass>
  void add(int64_t part, const Pass& pass) {
    pass(start_run(part));
    end_run(part, nullptr, 0);
  }

  /// [2, C]
  at::Tensor totals() const;

 private:
  struct Part {
    std::vector<float> run;
    std::vector<float> pivots;
    std::vector<double> sums;
  };

  kernels::ChannelTotals start_run(int64_t part);
  void end_run(int64_t part, const float* pivots, int64_t values);

  int64_t channels_;
  int64_t period_;
  std::array<Part, Partition::kMostParts> parts_;
};

/// The pixels of `images` in blocks that suit these passes.
Partition channel_blocks(const at::Tensor& images);

/// From `pixel` on, or null for an undefined tensor.
inline Values from_pixel(const at::Tensor& images, int64_t pixel) {
  return images.defined() ? values_of(images) + (pixel * images.size(1)) : Values();
}

}  // namespace dtengine::tuned
