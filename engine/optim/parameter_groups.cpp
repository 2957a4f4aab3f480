#include "engine/optim/parameter_groups.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/instancenorm.h>
#include <torch/nn/modules/normalization.h>

#include <algorithm>
#include <unordered_set>

#include "dtengine/error.h"
#include "dtengine/layers/norm.h"
#include "engine/util/name_pattern.h"

namespace dtengine {
namespace {

using TensorSet = std::unordered_set<const c10::TensorImpl*>;

template <class... Types>
bool is_one_of(const torch::nn::Module& module) {
  return ((dynamic_cast<const Types*>(&module) != nullptr) || ...);
}

TensorSet parameters_of_norms(const torch::nn::Module& model) {
  namespace nn = torch::nn;
  TensorSet found;
  for (const auto& module : model.modules(/*include_self=*/false)) {
    if (is_one_of<Norm, nn::BatchNorm1dImpl, nn::BatchNorm2dImpl, nn::BatchNorm3dImpl, nn::GroupNormImpl,
                  nn::LayerNormImpl, nn::InstanceNorm2dImpl>(*module)) {
      for (const at::Tensor& parameter : module->parameters()) found.insert(parameter.unsafeGetTensorImpl());
    }
  }
  return found;
}

void check_patterns(const OptimizerOptions& options, const std::vector<std::string>& names) {
  std::vector<std::string> patterns = options.freeze;
  for (const auto& group : options.groups)
    patterns.insert(patterns.end(), group.match.begin(), group.match.end());
  std::erase_if(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name_matches(pattern, name); });
  });
  if (!patterns.empty()) {
    throw InputError(
        concat("no parameter matches ", join(patterns), "; the names are like ", join(names, 6)));
  }
}

}  // namespace

std::vector<TrainedParameter> choose_parameters(const torch::nn::Module& model,
                                                const OptimizerOptions& options) {
  const auto named = model.named_parameters();
  check_patterns(options, named.keys());
  for (const auto& item : named) {
    if (any_matches(options.freeze, item.key())) item.value().set_requires_grad(false);
  }

  const TensorSet in_norms = parameters_of_norms(model);
  TensorSet seen;
  std::vector<TrainedParameter> trained;
  for (const auto& item : named) {
    const c10::TensorImpl* identity = item.value().unsafeGetTensorImpl();
    if (!item.value().requires_grad() || !seen.insert(identity).second) continue;

    const bool is_bias = item.key() == "bias" || item.key().ends_with(".bias");
    const bool decays = in_norms.contains(identity) ? options.decay_norms : options.decay_biases || !is_bias;
    TrainedParameter parameter{
        .name = item.key(), .tensor = item.value(), .weight_decay = decays ? options.weight_decay : 0};
    for (const ParameterGroupOptions& group : options.groups) {
      if (!any_matches(group.match, item.key())) continue;
      parameter.rate_scale = group.lr_scale.value_or(parameter.rate_scale);
      parameter.weight_decay = group.weight_decay.value_or(parameter.weight_decay);
    }
    trained.push_back(std::move(parameter));
  }
  if (trained.empty()) throw InputError("no parameter is left to train; take something out of 'freeze'");
  return trained;
}

}  // namespace dtengine
