#include "engine/model/precise_bn.h"

#include <ATen/ATen.h>
#include <ATen/OpMathType.h>
#include <torch/nn/modules/batchnorm.h>

#include <algorithm>

namespace dtengine {

BatchNorms live_batch_norms(const torch::nn::Module& root) {
  BatchNorms norms;
  for (const auto& module : root.modules(/*include_self=*/false)) {
    auto norm = std::dynamic_pointer_cast<BatchNorm>(module);
    if (norm && !norm->statistics_are_fixed()) norms.push_back(std::move(norm));
  }
  return norms;
}

std::map<std::string, std::shared_ptr<torch::nn::Module>> torch_batch_norms(const torch::nn::Module& root) {
  namespace nn = torch::nn;
  std::map<std::string, std::shared_ptr<nn::Module>> norms;
  for (const auto& item : root.named_modules("", /*include_self=*/false)) {
    nn::Module& module = *item.value();
    if (module.as<nn::BatchNorm1d>() != nullptr || module.as<nn::BatchNorm2d>() != nullptr ||
        module.as<nn::BatchNorm3d>() != nullptr)
      norms[item.key()] = item.value();
  }
  return norms;
}

std::vector<std::shared_ptr<torch::nn::Module>> fix_frozen_statistics(const torch::nn::Module& root) {
  const auto is_frozen = [](const torch::nn::Module& norm) {
    const std::vector<at::Tensor> parameters = norm.parameters();
    return !parameters.empty() &&
           std::ranges::none_of(parameters, [](const at::Tensor& each) { return each.requires_grad(); });
  };
  for (const auto& norm : live_batch_norms(root)) {
    if (is_frozen(*norm)) norm->fix_statistics();
  }
  std::vector<std::shared_ptr<torch::nn::Module>> held;
  for (const auto& [name, norm] : torch_batch_norms(root)) {
    if (is_frozen(*norm)) held.push_back(norm);
  }
  return held;
}

bool lacks_statistics(const BatchNorm& norm) {
  // A fresh norm's variance is exactly 1, and that one must train as it would in PyTorch.
  const auto variance = static_cast<float>(1 - norm.settings().eps);
  return variance != 1 &&
         (norm.running_mean.eq(0) & norm.running_var.to(at::kFloat).eq(variance)).all().item<bool>();
}

PreciseBn::PreciseBn(BatchNorms norms) : norms_(std::move(norms)) {
  std::vector<int64_t> widths;
  for (const auto& norm : norms_) widths.push_back(norm->weight.numel());
  sums_ = at::zeros({3, std::reduce(widths.begin(), widths.end())},
                    at::dtype(at::kDouble).device(norms_.at(0)->weight.device()));
  parts_ = sums_.split_with_sizes(widths, 1);
  for (size_t i = 0; i < norms_.size(); ++i) {
    norms_[i]->watch([part = parts_[i]](const at::Tensor& input) {
      if (input.numel() == 0) return;
      const at::NoGradGuard no_grad;
      const auto [variance, mean] =
          at::var_mean(input.to(at::toOpMathType(input.scalar_type())), {0, 2, 3}, /*unbiased=*/false);
      const at::Tensor wide = mean.to(at::kDouble);
      part.add_(at::stack({at::ones_like(wide), wide, variance + wide.square()}),
                input.numel() / input.size(1));
    });
  }
}

PreciseBn::~PreciseBn() {
  for (const auto& norm : norms_) norm->watch(nullptr);
}

void PreciseBn::apply(bool keeps_function) const {
  const at::NoGradGuard no_grad;
  for (size_t i = 0; i < norms_.size(); ++i) {
    const BatchNorm& norm = *norms_[i];
    const auto count = parts_[i][0][0].item<double>();
    if (count < 2) continue;
    const at::Tensor mean = parts_[i][1] / count;
    const at::Tensor variance = ((parts_[i][2] / count) - mean.square()).clamp_min(0) * count / (count - 1);
    if (keeps_function) {
      const double eps = norm.settings().eps;
      const at::Tensor scale = norm.weight / (norm.running_var.to(at::kDouble) + eps).sqrt();
      norm.bias.add_(scale * (mean - norm.running_mean));
      norm.weight.copy_(scale * (variance + eps).sqrt());
    }
    norm.running_mean.copy_(mean);
    norm.running_var.copy_(variance);
  }
}

}  // namespace dtengine
