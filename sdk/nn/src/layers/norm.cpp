#include "dtengine/layers/norm.h"

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "layers/norm_arithmetic.h"
#include "layers/sync_batch_norm.h"
#include "tuned/fused_layer.h"
#include "tuned/group_norm.h"

namespace dtengine {

BatchNorm::BatchNorm(int64_t channels, const BatchNormSettings& settings) : settings_(settings) {
  weight = register_parameter("weight", torch::ones({channels}));
  bias = register_parameter("bias", torch::zeros({channels}));
  running_mean = register_buffer("running_mean", torch::zeros({channels}));
  running_var = register_buffer("running_var", torch::ones({channels}));
  num_batches_tracked = register_buffer("num_batches_tracked", torch::zeros({}, torch::kLong));
}

void BatchNorm::freeze() {
  fix_statistics();
  is_frozen_ = true;
  weight.set_requires_grad(false);
  bias.set_requires_grad(false);
}

void BatchNorm::only_add(const at::Tensor& shift) const {
  const at::NoGradGuard no_grad;
  weight.fill_(1);
  bias.copy_(shift);
  running_mean.zero_();
  running_var.fill_(1 - settings_.eps);
}

at::Tensor BatchNorm::forward(const at::Tensor& input, const Epilogue& epilogue) {
  if (input.dim() != 4 || input.size(1) != weight.numel()) {
    throw Error(
        concat("a batch norm of ", weight.numel(), " channels was given a tensor of shape ", input.sizes()));
  }
  if (watcher_) watcher_(input);
  if (const auto output = tuned::fused_layer(input, tuned::Branch::of(nullptr, this), epilogue))
    return *output;
  if (uses_batch_statistics()) {
    if (sum_over_ranks_) return epilogue.apply(sync_batch_norm(input, *this));
    count_batch(*this, input.numel() / input.size(1));
  }
  return epilogue.apply(at::batch_norm(input, weight, bias, running_mean, running_var,
                                       uses_batch_statistics(), settings_.momentum, settings_.eps,
                                       /*cudnn_enabled=*/true));
}

GroupNorm::GroupNorm(int64_t channels, int64_t groups, double eps) : groups_(groups), eps_(eps) {
  weight = register_parameter("weight", torch::ones({channels}));
  bias = register_parameter("bias", torch::zeros({channels}));
}

at::Tensor GroupNorm::forward(const at::Tensor& input, const Epilogue& epilogue) {
  if (const auto output = tuned::group_norm(input, groups_, weight, bias, eps_, epilogue)) return *output;
  return epilogue.apply(at::group_norm(input, groups_, weight, bias, eps_));
}

void NormOptions::declare(Schema& schema) {
  schema
      .add("norm", kind,
           "kind of normalisation; a frozen batch norm keeps its loaded statistics, scale and shift")
      .one_of({"batch", "frozen", "group"});
  schema
      .add("norm_groups", groups,
           "number of groups of a group norm, lowered where it does not divide the channels")
      .at_least(1);
  schema.add("norm_eps", eps, "constant that each norm adds to the variance").at_least(0).below(1);
  schema.add("norm_momentum", momentum, "weight of each batch in a batch norm's running statistics")
      .at_least(0)
      .at_most(1);
}

std::shared_ptr<Norm> NormOptions::build(int64_t channels) const {
  if (kind == "group") {
    int64_t count = groups;
    while (channels % count != 0) --count;
    return std::make_shared<GroupNorm>(channels, count, eps);
  }
  auto norm = std::make_shared<BatchNorm>(channels, BatchNormSettings{.eps = eps, .momentum = momentum});
  if (kind == "frozen") norm->freeze();
  return norm;
}

}  // namespace dtengine
