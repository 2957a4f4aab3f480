#include "engine/optim/parameter_groups.h"

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/instancenorm.h>
#include <torch/nn/modules/normalization.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "dtengine/backbone.h"
#include "dtengine/layers/transformer.h"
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
    if (is_one_of<Norm, LayerNorm, nn::BatchNorm1dImpl, nn::BatchNorm2dImpl, nn::BatchNorm3dImpl,
                  nn::GroupNormImpl, nn::LayerNormImpl, nn::InstanceNorm2dImpl>(*module)) {
      for (const at::Tensor& parameter : module->parameters()) found.insert(parameter.unsafeGetTensorImpl());
    }
  }
  return found;
}

/// `freeze`, with `backbone` spelled out for a classifier, which has no module of that name.
std::vector<std::string> frozen_patterns(const torch::nn::Module& model, std::vector<std::string> patterns,
                                         const std::vector<std::string>& names) {
  const auto* classifier = dynamic_cast<const BackboneModel*>(&model);
  const bool is_a_name =
      std::ranges::any_of(names, [](const std::string& name) { return name_matches("backbone", name); });
  if (classifier == nullptr || is_a_name || std::erase(patterns, "backbone") == 0) return patterns;
  const std::vector<std::string> head = classifier->classifier_modules();
  std::ranges::copy_if(names, std::back_inserter(patterns),
                       [&](const std::string& name) { return !any_matches(head, name); });
  return patterns;
}

/// By name, for the parameters of each backbone. As in timm, a backbone's last layer has `decay` times the
/// head's.
std::map<std::string, double> layer_scales(const torch::nn::Module& model, double decay) {
  std::map<std::string, double> scales;
  const auto add = [&](const std::string& prefix, const torch::nn::Module& module) {
    const auto* backbone = dynamic_cast<const BackboneModel*>(&module);
    if (backbone == nullptr) return;
    const std::vector<std::string> names = backbone->named_parameters().keys();
    const std::vector<std::optional<size_t>> depths = backbone->depths_of(names);
    size_t layers = 0;
    for (const auto& depth : depths) layers = std::max(layers, depth ? *depth + 1 : 0);
    for (size_t i = 0; i < names.size(); ++i)
      scales[prefix + names[i]] = std::pow(decay, layers - depths[i].value_or(layers));
  };
  add("", model);
  for (const auto& item : model.named_modules("", /*include_self=*/false))
    add(item.key() + '.', *item.value());
  if (scales.empty())
    throw InputError(
        "layer_decay needs a model that is or has a backbone; for this one, give 'groups' with an lr_scale "
        "for each layer");
  return scales;
}

void check_patterns(std::vector<std::string> patterns, const OptimizerOptions& options,
                    const std::vector<std::string>& names) {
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
  const std::vector<std::string> frozen = frozen_patterns(model, options.freeze, named.keys());
  check_patterns(frozen, options, named.keys());
  for (const auto& item : named) {
    if (any_matches(frozen, item.key())) item.value().set_requires_grad(false);
  }

  const TensorSet in_norms = parameters_of_norms(model);
  const auto* network = dynamic_cast<const Model*>(&model);
  const std::vector<std::string> undecayed =
      network != nullptr ? network->traits().no_weight_decay : std::vector<std::string>();
  std::map<std::string, double> scales;
  if (options.layer_decay) scales = layer_scales(model, *options.layer_decay);
  TensorSet seen;
  std::vector<TrainedParameter> trained;
  for (const auto& item : named) {
    const c10::TensorImpl* identity = item.value().unsafeGetTensorImpl();
    if (!item.value().requires_grad() || !seen.insert(identity).second) continue;

    const bool is_bias = item.key() == "bias" || item.key().ends_with(".bias");
    const bool decays = in_norms.contains(identity) ? options.decay_norms : options.decay_biases || !is_bias;
    TrainedParameter parameter{
        .name = item.key(),
        .tensor = item.value(),
        .weight_decay = decays && !any_matches(undecayed, item.key()) ? options.weight_decay : 0};
    for (const ParameterGroupOptions& group : options.groups) {
      if (!any_matches(group.match, item.key())) continue;
      parameter.rate_scale = group.lr_scale.value_or(parameter.rate_scale);
      parameter.weight_decay = group.weight_decay.value_or(parameter.weight_decay);
    }
    if (scales.contains(item.key())) parameter.rate_scale *= scales.at(item.key());
    trained.push_back(std::move(parameter));
  }
  if (trained.empty()) throw InputError("no parameter is left to train; take something out of 'freeze'");
  return trained;
}

}  // namespace dtengine
