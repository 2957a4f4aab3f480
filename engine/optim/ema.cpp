#include "engine/optim/ema.h"

#include <ATen/ATen.h>

namespace dtengine {

Ema::Ema(const EmaOptions& options, const NamedTensors& weights) : options_(options) {
  for (const auto& [name, tensor] : weights) {
    if (!tensor.is_floating_point()) continue;
    weights_.push_back(tensor);
    state_[name] = averages_.emplace_back(tensor.detach().clone());
  }
  const at::Tensor& first = weights_.at(0);
  share_ = first.new_zeros({}, first.is_cpu() ? at::kDouble : first.scalar_type());
}

void Ema::prepare(int64_t step) const {
  const double ramp = static_cast<double>(1 + step) / static_cast<double>(10 + step);
  share_.fill_(1 - (options_.warmup ? std::min(options_.decay, ramp) : options_.decay));
}

void Ema::update() const {
  const at::NoGradGuard no_grad;
  if (share_.is_cpu()) return at::_foreach_lerp_(averages_, weights_, share_.item());
  // With the share as a tensor, lerp would take a kernel for each weight.
  const std::vector<at::Tensor> moves = at::_foreach_sub(weights_, averages_);
  at::_foreach_mul_(moves, share_);
  at::_foreach_add_(averages_, moves);
}

void Ema::reset() const {
  const at::NoGradGuard no_grad;
  at::_foreach_copy_(averages_, weights_);
}

}  // namespace dtengine
