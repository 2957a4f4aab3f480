#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "kernels/channel_passes.h"
#include "layers/norm_passes.h"

namespace dtengine {
namespace {

/// A tensor cut into chunks of whole periods. The cut depends on the shape alone, and totals are added chunk
/// by chunk in order, so the number of threads cannot change a result.
class Chunks {
 public:
  explicit Chunks(const at::Tensor& x)
      : channels_(x.size(1)), period_(channels_ * at::divup(kShortestPeriod, channels_)), values_(x.numel()) {
    // Short enough to add up in float32 and to share among many threads; long enough to be worth a call.
    length_ = period_ * std::clamp<int64_t>(values_ / period_ / 64, 32, 512);
  }

  size_t period() const { return period_; }

  /// Per-channel numbers, repeated to fill a period.
  std::vector<float> tile(const at::Tensor& per_channel) const {
    const at::Tensor source = per_channel.to(at::kFloat).contiguous();
    std::vector<float> tiled(period_);
    for (int64_t start = 0; start < period_; start += channels_) {
      std::copy_n(source.const_data_ptr<float>(), channels_, tiled.begin() + start);
    }
    return tiled;
  }

  /// Calls pass(start, count) for each chunk.
  template <class Pass>
  void for_each(const Pass& pass) const {
    at::parallel_for(0, at::divup(values_, length_), at::divup(at::internal::GRAIN_SIZE, length_),
                     [&](int64_t first, int64_t last) {
                       for (int64_t start = first * length_; start < last * length_; start += length_) {
                         pass(start, std::min(length_, values_ - start));
                       }
                     });
  }

  /// Calls pass(start, count, totals) for each chunk, and adds the totals up as [2, C]. If the pass sums
  /// deviations from the first period of its part of `pivots`, they become sums of the values themselves.
  template <class Pass>
  at::Tensor sum(const Pass& pass, const float* pivots = nullptr) const {
    std::vector<double> by_chunk(at::divup(values_, length_) * 2 * channels_);
    for_each([&](int64_t start, int64_t count) {
      std::vector<float> totals(2 * period_);
      pass(start, count, kernels::ChannelTotals{totals.data(), totals.data() + period_});
      double* sums = &by_chunk[start / length_ * 2 * channels_];
      for (int64_t row = 0; row < std::min(period_, count); row += channels_) {
        const auto terms = static_cast<double>(at::divup(count - row, period_));
        for (int64_t c = 0; c < channels_; ++c) {
          const double pivot = pivots != nullptr ? pivots[start + row + c] : 0;
          const double first = totals[row + c];
          sums[c] += first + (terms * pivot);
          sums[channels_ + c] += totals[period_ + row + c] + (pivot * ((2 * first) + (terms * pivot)));
        }
      }
    });
    at::Tensor result = at::zeros({2, channels_}, at::kDouble);
    auto* sums = result.data_ptr<double>();
    for (int64_t start = 0; start < std::ssize(by_chunk); start += 2 * channels_) {
      for (int64_t c = 0; c < 2 * channels_; ++c) sums[c] += by_chunk[start + c];
    }
    return result;
  }

 private:
  static constexpr int64_t kShortestPeriod = 128;

  int64_t channels_;
  int64_t period_;
  int64_t values_;
  int64_t length_;
};

/// Owns the arrays that the kernels' view of a Normalization points to.
class TiledFunction {
 public:
  TiledFunction(const Normalization& function, const Chunks& chunks)
      : mean_(chunks.tile(function.mean)),
        scale_(chunks.tile(function.scale)),
        bias_(chunks.tile(function.bias)),
        activation_(function.activation) {}

  kernels::ChannelAffine view() const {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    return {.period = mean_.size(),
            .mean = mean_.data(),
            .scale = scale_.data(),
            .bias = bias_.data(),
            .lowest = activation_ == Activation::kNone ? -kInfinity : 0,
            .highest = activation_ == Activation::kRelu6 ? 6 : kInfinity};
  }

 private:
  std::vector<float> mean_;
  std::vector<float> scale_;
  std::vector<float> bias_;
  Activation activation_;
};

/// Null for an undefined tensor.
float* at_offset(const at::Tensor& tensor, int64_t offset) {
  return tensor.defined() ? tensor.data_ptr<float>() + offset : nullptr;
}

at::Tensor sum_powers(const at::Tensor& x) {
  const Chunks chunks(x);
  // Deviations from nearby values keep float32 sums accurate when the mean is large beside the spread.
  const auto pass = [&](int64_t start, int64_t count, kernels::ChannelTotals totals) {
    kernels::sum_deviations(at_offset(x, start), count, chunks.period(), at_offset(x, start), totals);
  };
  return chunks.sum(pass, at_offset(x, 0));
}

at::Tensor normalize(const Normalization& function, const at::Tensor& x, const at::Tensor& residual) {
  const Chunks chunks(x);
  const TiledFunction tiled(function, chunks);
  at::Tensor y = at::empty_like(x);
  chunks.for_each([&](int64_t start, int64_t count) {
    kernels::normalize(tiled.view(), at_offset(x, start), at_offset(residual, start), count,
                       at_offset(y, start));
  });
  return y;
}

GradientSums sum_gradients(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                           const at::Tensor& y) {
  const Chunks chunks(x);
  const TiledFunction tiled(function, chunks);
  const at::Tensor g = y.defined() ? at::empty_like(x) : at::Tensor();
  const auto pass = [&](int64_t start, int64_t count, kernels::ChannelTotals totals) {
    kernels::sum_gradients(tiled.view(), at_offset(x, start), at_offset(dy, start), at_offset(y, start),
                           count, at_offset(g, start), totals);
  };
  return {.sums = chunks.sum(pass), .g = g};
}

at::Tensor input_gradient(const Normalization& function, const at::Tensor& x, const at::Tensor& dy,
                          const at::Tensor& g, const at::Tensor& offset_and_slope) {
  const Chunks chunks(x);
  const TiledFunction tiled(function, chunks);
  const std::vector<float> offset = chunks.tile(offset_and_slope[0]);
  const std::vector<float> slope = chunks.tile(offset_and_slope[1]);
  at::Tensor dx = at::empty_like(x);
  chunks.for_each([&](int64_t start, int64_t count) {
    kernels::input_gradient(tiled.view(), at_offset(x, start), at_offset(g.defined() ? g : dy, start),
                            g.defined(), offset.data(), slope.data(), count, at_offset(dx, start));
  });
  return dx;
}

}  // namespace

const NormPasses kTunedPasses = {sum_powers, normalize, sum_gradients, input_gradient};

}  // namespace dtengine
