#include "tuned/channel_work.h"

#include <hwy/aligned_allocator.h>

#include <limits>

namespace dtengine::tuned {
namespace {

/// Few enough terms to add up in float32.
constexpr int64_t kMaxPeriodsInRun = 512;

/// Three periods for the run that this thread is summing: its two totals, and its pivots.
float* room_for_run(int64_t period) {
  thread_local hwy::AlignedVector<float> room;
  if (std::ssize(room) < 3 * period) room.resize(3 * period);
  return room.data();
}

int64_t period_of(int64_t channels) {
  return channels * at::divup(128, channels);
}

}  // namespace

std::vector<float> repeat_channels(const at::Tensor& numbers, int64_t channels, float otherwise) {
  std::vector<float> repeated(period_of(channels), otherwise);
  if (!numbers.defined()) return repeated;
  const at::Tensor source = numbers.to(at::kFloat).contiguous();
  for (auto to = repeated.begin(); to != repeated.end();)
    to = std::copy_n(source.const_data_ptr<float>(), channels, to);
  return repeated;
}

kernels::Nonlinearity nonlinearity_of(Activation activation) {
  using Curve = kernels::Nonlinearity::Curve;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (activation) {
    case Activation::kRelu:
      return {Curve::kClamp, 0, kInfinity};
    case Activation::kRelu6:
      return {Curve::kClamp, 0, 6};
    case Activation::kHardSwish:
      return {Curve::kHardSwish};
    case Activation::kSilu:
      return {Curve::kSilu};
    case Activation::kGelu:
      return {Curve::kGelu};
    case Activation::kNone:
      break;
  }
  return {Curve::kClamp, -kInfinity, kInfinity};
}

ChannelFunction::ChannelFunction(NormStep step, int64_t channels)
    : step_(std::move(step)),
      mean_(repeat_channels(step_.mean, channels, 0)),
      scale_(repeat_channels(step_.scale, channels, 1)),
      bias_(repeat_channels(step_.bias, channels, 0)) {}

kernels::ChannelAffine ChannelFunction::with(const kernels::Nonlinearity& activation) const {
  return {.period = std::ssize(mean_),
          .mean = mean_.data(),
          .scale = scale_.data(),
          .bias = bias_.data(),
          .activation = activation};
}

ChannelSums::ChannelSums(int64_t channels) : channels_(channels), period_(period_of(channels)) {}

int64_t ChannelSums::pixels_in_run() const {
  return kMaxPeriodsInRun * (period_ / channels_);
}

void ChannelSums::add_powers(int64_t part, Values values, int64_t pixels) {
  for (int64_t start = 0; start < pixels; start += pixels_in_run()) {
    const int64_t count = std::min(pixels_in_run(), pixels - start) * channels_;
    // Deviations from nearby values keep float32 sums accurate when the mean is large beside the spread.
    float* const pivots = room_for_run(period_) + (2 * period_);
    kernels::sum_deviations(values + (start * channels_), count, period_, pivots, start_run());
    end_run(part, pivots, count);
  }
}

kernels::ChannelTotals ChannelSums::start_run() const {
  float* const run = room_for_run(period_);
  std::fill_n(run, 2 * period_, 0.0F);
  return {run, run + period_};
}

void ChannelSums::end_run(int64_t part, const float* pivots, int64_t values) {
  const float* run = room_for_run(period_);
  parts_[part].resize(2 * channels_);
  double* sums = parts_[part].data();
  for (int64_t row = 0; row < period_; row += channels_) {
    const float* first = run + row;
    const float* second = first + period_;
    for (int64_t c = 0; c < channels_; ++c) sums[c] += first[c];
    for (int64_t c = 0; c < channels_; ++c) sums[channels_ + c] += second[c];
    if (row >= values) continue;
    const auto terms = static_cast<double>(at::divup(values - row, period_));
    for (int64_t c = 0; c < channels_; ++c) {
      const double pivot = pivots[row + c];
      sums[c] += terms * pivot;
      sums[channels_ + c] += pivot * ((2.0 * first[c]) + (terms * pivot));
    }
  }
}

at::Tensor ChannelSums::totals() const {
  at::Tensor result = at::zeros({2, channels_}, at::kDouble);
  auto* totals = result.data_ptr<double>();
  for (const std::vector<double>& part : parts_) {
    for (size_t i = 0; i < part.size(); ++i) totals[i] += part[i];
  }
  return result;
}

}  // namespace dtengine::tuned
