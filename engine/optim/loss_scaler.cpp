#include "engine/optim/loss_scaler.h"

#include "engine/util/flat_tensors.h"

namespace dtengine {

LossScaler::LossScaler(const LossScalingOptions& options, const torch::nn::Module& model, at::Device device)
    : options_(options),
      model_(model),
      scale_(at::full({}, options.scale, at::dtype(at::kFloat).device(device))),
      steps_since_overflow_(at::zeros({}, at::dtype(at::kInt).device(device))) {}

void LossScaler::remember_buffers() {
  for (const auto& [type, tensors] : by_type(model_.buffers())) remembered_[type] = flatten(tensors);
}

at::Tensor LossScaler::judge(const std::vector<at::Tensor>& gradients, const at::Tensor& loss) {
  const at::NoGradGuard no_grad;
  at::Tensor skip = loss.isfinite().logical_not().to(at::kFloat);
  if (!gradients.empty())
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, skip, scale_.reciprocal());
  if (options_.dynamic) {
    at::_amp_update_scale_(scale_, steps_since_overflow_, skip, /*scale_growth_factor=*/2,
                           /*scale_backoff_factor=*/0.5, options_.growth_interval);
  }
  for (const auto& [type, tensors] : by_type(model_.buffers()))
    unflatten(at::where(skip > 0, remembered_.at(type), flatten(tensors)), tensors);
  return skip;
}

}  // namespace dtengine
