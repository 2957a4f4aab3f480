#include "tools/train/named_model.h"

#include "dtengine/backbone.h"
#include "engine/config/compose.h"
#include "engine/config/option_list.h"
#include "engine/experiment/architectures.h"
#include "engine/experiment/model_choice.h"
#include "engine/model/weights_source.h"
#include "tools/train/remove_key.h"

namespace dtengine {
namespace {

constexpr const char* kBackbone = "backbone";

bool takes_backbone(const std::string& name, const Registry& registry) {
  const Registry::Entry* entry = registry.find(Model::kKind, name);
  return entry != nullptr && std::ranges::count(list_options(*entry), kBackbone, &ListedOption::key) > 0;
}

/// Null for a model that is built on another, and if the options have a mistake, which the run reports.
std::shared_ptr<Model> model_without_weights(const Value& options, const Registry& registry) {
  if (takes_backbone(*component_name(options), registry)) return nullptr;
  Problems problems;
  Component<Model> component;
  component.read(options, {.problems = problems, .registry = registry});
  return problems.count() == 0 ? component.build({.num_classes = 1}).object() : nullptr;
}

bool is_backbone_model(const Value& options, const Registry& registry) {
  return dynamic_cast<const BackboneModel*>(model_without_weights(options, registry).get()) != nullptr;
}

std::map<std::string, std::vector<int64_t>> parameter_shapes(const Model& model) {
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const auto& parameter : model.named_parameters())
    shapes[parameter.key()] = parameter.value().sizes().vec();
  return shapes;
}

NamedModel model_of_weights(const std::string& weights, const Registry& registry) try {
  const Location location{is_address(weights) ? weights : fs::absolute(weights).lexically_normal().string()};
  const Value options =
      describe_model({.model_key = "model", .location = location}, open_weights(location), registry);
  if (component_name(options) == nullptr) throw InputError("the weights do not say which model they are for");
  return {.name = *component_name(options),
          .weights = location.text,
          .is_backbone = is_backbone_model(options, registry)};
} catch (...) {
  rethrow_with_context("--model");
}

Value model_of_name(const std::string& word, const Registry& registry) {
  if (registry.find(Model::kKind, word) != nullptr) return Value::map({{"name", Value::string(word)}});
  if (Value model = model_of_architecture({.architecture = word}, registry); !model.is_null()) return model;
  std::vector<std::string> names;
  for (const Registry::Entry& entry : registry.entries()) {
    if (entry.kind == Model::kKind) names.push_back(entry.name);
  }
  throw InputError(concat("--model: '", word,
                          "' is not a model's name, a file or a URL such as hf://OWNER/REPO; ",
                          suggest(word, names)));
}

}  // namespace

std::string NamedModel::description() const {
  if (weights.empty()) return concat(name, ", from scratch");
  return concat(name, name.empty() ? "" : ", ", "from the weights ", display_path(public_address(weights)));
}

NamedModel find_model(const std::string& word, const std::map<std::string, std::string>& pretrained,
                      const Registry& registry) {
  if (const auto known = pretrained.find(word); known != pretrained.end())
    return model_of_weights(known->second, registry);
  if (is_address(word) || (file_exists(word) && registry.find(Model::kKind, word) == nullptr))
    return model_of_weights(word, registry);
  Value options = model_of_name(word, registry);
  const bool is_backbone = is_backbone_model(options, registry);
  return {.name = *component_name(options), .options = std::move(options), .is_backbone = is_backbone};
}

bool keeps_pretrained_weights(const std::string& word, const Value& given, bool may_be_backbone,
                              const Registry& registry) {
  Value options = model_of_name(word, registry);
  const bool is_backbone = may_be_backbone && !takes_backbone(*component_name(options), registry);
  const std::string key = is_backbone ? child_key("model", kBackbone) : "model";
  if (find_key(given, is_backbone ? child_key(key, "weights") : "weights") != nullptr) return false;
  const Value* changes = find_key(given, key);
  if (changes == nullptr) return true;
  const std::shared_ptr<Model> usual = model_without_weights(options, registry);
  if (!usual) return true;  // A whole detector's weights are refused by the run if they do not fit.
  for (const Value& change : changes->children) {
    if (change.key != "num_classes") options.set(change.key, change);
  }
  const std::shared_ptr<Model> changed = model_without_weights(options, registry);
  return changed && parameter_shapes(*changed) == parameter_shapes(*usual);
}

void use_as_backbone(Value& recipe, const NamedModel& model) {
  Value backbone =
      model.weights.empty() ? model.options : Value::map({{"weights", Value::string(model.weights)}});
  merge_at(recipe, child_key("model", kBackbone), Value());  // Or the old backbone's options would stay.
  merge_at(recipe, child_key("model", kBackbone), std::move(backbone));
  remove_key(recipe, "weights");
}

void use_as_model(Value& recipe, const NamedModel& model, const Registry& registry) {
  if (!model.weights.empty()) {
    remove_key(recipe, "model");
    recipe.set("weights", Value::string(model.weights));
    return;
  }
  const Value* backbone = find_key(recipe, child_key("model", kBackbone));
  Value options = model.options;
  if (backbone != nullptr && takes_backbone(model.name, registry)) options.set(kBackbone, *backbone);
  merge_at(recipe, "model", std::move(options));
  remove_key(recipe, "weights");
}

}  // namespace dtengine
