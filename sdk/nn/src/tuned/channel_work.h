// What kernels/channel_passes.h needs around it: per-channel numbers laid out for it, and exact totals.
#pragma once

#include <array>
#include <vector>

#include "dtengine/layers/activation.h"
#include "kernels/channel_passes.h"
#include "layers/norm_arithmetic.h"
#include "tuned/partition.h"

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
  kernels::ChannelAffine with(const kernels::Nonlinearity& activation) const;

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

  /// Adds what pass(first pixel, pixels, totals) does, in short runs.
  template <class Pass>
  void add(int64_t part, kernels::PixelRange pixels, const Pass& pass) {
    for (int64_t first = pixels.first; first < pixels.end; first += pixels_in_run()) {
      pass(first, std::min(pixels_in_run(), pixels.end - first), start_run());
      end_run(part, nullptr, 0);
    }
  }

  /// [2, C]
  at::Tensor totals() const;

 private:
  int64_t pixels_in_run() const;
  kernels::ChannelTotals start_run() const;
  void end_run(int64_t part, const float* pivots, int64_t values);

  int64_t channels_;
  int64_t period_;
  std::array<std::vector<double>, Partition::kMaxParts> parts_;
};

}  // namespace dtengine::tuned
