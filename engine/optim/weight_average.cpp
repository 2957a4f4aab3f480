#include "engine/optim/weight_average.h"

#include <ATen/ATen.h>

namespace dtengine {

WeightAverage::WeightAverage(const WeightAverageOptions& options, const NamedTensors& weights)
    : options_(options) {
  for (const auto& [name, tensor] : weights) {
    if (!tensor.is_floating_point()) continue;
    weights_.push_back(tensor);
    state_[name] = averages_.emplace_back(tensor.detach().clone());
  }
}

void WeightAverage::update(int64_t step) const {
  const at::NoGradGuard no_grad;
  const double ramp = static_cast<double>(1 + step) / static_cast<double>(10 + step);
  at::_foreach_lerp_(averages_, weights_,
                     1 - (options_.warmup ? std::min(options_.decay, ramp) : options_.decay));
}

void WeightAverage::reset() const {
  const at::NoGradGuard no_grad;
  at::_foreach_copy_(averages_, weights_);
}

}  // namespace dtengine
