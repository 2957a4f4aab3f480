#include "dtengine/backbone.h"

#include <algorithm>
#include <span>

#include "dtengine/layers/conv_layer.h"

namespace dtengine {
namespace {

bool is_within(const std::string& name, const std::string& module) {
  return name == module || name.starts_with(module + '.') || name == module + std::string(ConvLayer::kSuffix);
}

template <class Test>
bool any_module(std::span<const FeatureLevel> levels, const Test& test) {
  return std::ranges::any_of(
      levels, [&](const FeatureLevel& level) { return std::ranges::any_of(level.modules, test); });
}

bool is_part_of(const std::string& name, std::span<const FeatureLevel> levels) {
  return any_module(levels, [&](const std::string& module) { return is_within(name, module); });
}

void remove_all_but(std::span<const FeatureLevel> levels, torch::nn::Module& parent,
                    const std::string& prefix) {
  for (const auto& child : parent.named_children()) {
    const std::string name = prefix + child.key();
    if (is_part_of(name, levels)) continue;
    if (any_module(levels, [&](const std::string& module) { return is_within(module, name); })) {
      remove_all_but(levels, *child.value(), name + '.');
    } else {
      parent.unregister_module(child.key());
    }
  }
}

}  // namespace

Backbone::Backbone(const Component<Model>& component, const ModelContext& context, int64_t most_stride) {
  const ModelPart part = context.build_part ? context.build_part(component)
                                            : ModelPart{.model = component.build(context).object()};
  model_ = part.model;
  weights_loaded_ = part.weights_loaded;
  levels_ = model_->feature_levels();
  if (levels_.empty())
    throw InputError("'" + component.name() +
                     "' has no feature maps, so it cannot be a backbone; use a classifier such as resnet");
  while (levels_.size() > 1 && levels_.back().stride > most_stride) levels_.pop_back();
  if (std::ranges::none_of(levels_, [](const FeatureLevel& level) { return level.modules.empty(); }))
    remove_all_but(levels_, *model_, "");
}

void Backbone::remove_last_stride() {
  if (levels_.size() < 2) return;
  for (const auto& [name, layer] : conv_layers(*model_)) {
    ConvShape shape = layer->shape();
    if (!is_part_of(name, std::span(levels_).last(1)) || shape.stride->at(0) == 1) continue;
    shape.stride = 1;
    layer->reshape(shape);
    levels_.back().stride = levels_[levels_.size() - 2].stride;
  }
}

void Backbone::add_traits(ModelTraits& traits, const std::string& name) const {
  const ModelTraits own = model_->traits();
  for (const std::string& pattern : own.averaged_buffers)
    traits.averaged_buffers.push_back(concat(name, '.', pattern));
  for (const std::string& pattern : own.skippable_modules)
    traits.skippable_modules.push_back(concat(name, '.', pattern));
}

void Backbone::freeze_norms() const {
  for (const auto& module : model_->modules(/*include_self=*/false)) {
    if (auto* norm = module->as<BatchNorm>()) norm->freeze();
  }
}

void Backbone::freeze_levels(size_t count) const {
  for (const auto& parameter : model_->named_parameters()) {
    if (is_part_of(parameter.key(), std::span(levels_).first(std::min(count, levels_.size()))))
      parameter.value().set_requires_grad(false);
  }
}

}  // namespace dtengine
