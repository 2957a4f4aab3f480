#include "engine/experiment/model_choice.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "dtengine/io/files.h"
#include "engine/config/compose.h"
#include "engine/config/stored.h"
#include "engine/experiment/architectures.h"
#include "engine/experiment/image_size.h"

namespace dtengine {
namespace {

std::string name_in(const Value* model) {
  const Value* name = model != nullptr && model->is_map() ? model->find("name") : model;
  return name != nullptr && name->is_scalar() ? name->text : "";
}

void collect_points(const ConfigDraft& draft, const Value& model, const std::string& key,
                    std::vector<StartingPoint>& points) {
  if (const Value* weights = model.is_map() ? model.find("weights") : nullptr;
      weights != nullptr && weights->is_scalar()) {
    StartingPoint point{
        .model_key = key, .key = key == "model" ? "weights" : key + ".weights", .name = name_in(&model)};
    Problems reported_with_the_model;
    read_option(*weights, point.location,
                {.problems = reported_with_the_model, .registry = draft.registry, .place = weights->place});
    if (!point.location.text.empty()) return points.push_back(std::move(point));
  }
  for (size_t i = 0; i < model.children.size(); ++i)
    collect_points(draft, model.children[i],
                   child_key(key, model.is_map() ? model.children[i].key : std::to_string(i)), points);
}

Value describe_foreign(const StartingPoint& point, const WeightsOrigin& origin, const Registry& registry) {
  Value model = model_of_architecture(origin, registry, point.name);
  if (!model.is_null() || !point.name.empty()) return model;
  if (origin.architecture.empty())
    throw InputError(concat("they do not say which model they are for; add it, as in '", point.model_key,
                            "={name: NAME, OPTION: VALUE}'. `dtengine list-plugins model` lists the names"));
  throw InputError(concat("they are for the architecture '", origin.architecture,
                          "', which no loaded model has; the nearest are ",
                          join(nearest_architectures(origin, registry), 12)));
}

/// Adds the backbone that a detector's weights state. A config that names the model may also give a backbone
/// that no model knows by the stated name.
void add_stated_backbone(Value& model, const StartingPoint& point, const WeightsOrigin& origin,
                         const Registry& registry) try {
  const WeightsOrigin part = origin.of_backbone();
  if (model.is_map() && model.find("backbone") == nullptr && !part.architecture.empty())
    model.set("backbone", describe_foreign({}, part, registry));
} catch (const InputError&) {
  if (point.name.empty()) rethrow_with_context("the backbone's weights");
}

void place_all(Value& value, const Place& place) {
  value.place = place;
  for (Value& child : value.children) place_all(child, place);
}

}  // namespace

std::vector<StartingPoint> starting_points(const ConfigDraft& draft) {
  const Value* model = find_key(draft.tree, "model");
  if (const Location& whole = draft.config.network.weights; !whole.text.empty())
    return {{.model_key = "model", .key = "weights", .location = whole, .name = name_in(model)}};
  std::vector<StartingPoint> points;
  if (model != nullptr) collect_points(draft, *model, "model", points);
  return points;
}

Value describe_model(const StartingPoint& point, const SavedWeights& weights, const Registry& registry) {
  const Place place{.source = "the config of " + display_path(public_address(point.location.text)),
                    .author = Place::Author::kWeightsFile};
  Value model;
  if (weights.is_foreign()) {
    model = describe_foreign(point, weights.origin, registry);
    add_stated_backbone(model, point, weights.origin, registry);
  } else if (point.name.empty()) {
    Problems reported_on_loading;
    const Value config = parse_stored(weights.config, place, reported_on_loading);
    if (config.find("model") != nullptr) model = *config.find("model");
    std::erase_if(model.children, [](const Value& option) { return option.key == "num_classes"; });
  }
  place_all(model, place);
  if (point.name.empty()) spdlog::info("{} is that of the weights: {}", point.model_key, model.summary());
  return model;
}

void complete_model(ConfigDraft& draft, const std::map<std::string, Value>& descriptions) {
  Value tree = draft.tree;
  if (tree.find("model") == nullptr) tree.set("model", {});
  bool has_added = false;
  for (const auto& [key, description] : descriptions) {
    Value& model = *find_key(tree, key);
    if (model.is_list()) continue;
    make_map(model);
    for (const Value& option : description.children) {
      if (model.find(option.key) != nullptr && !model.find(option.key)->is_null()) continue;
      model.set(option.key, option);
      if (option.key == "name") spell_out_model_size(draft, model);  // It wins over the size of the weights.
      has_added = true;
    }
  }
  if (!has_added) return;
  draft.problems.take("model");
  draft.derive("model", draft.config.network.model, *tree.find("model"));
}

void complete_resumed_model(ConfigDraft& draft, const Value& started) {
  std::map<std::string, Value> descriptions;
  for (const StartingPoint& point : starting_points(draft)) {
    if (const Value* model = find_key(started, point.model_key); model != nullptr && point.name.empty())
      descriptions[point.model_key] = *model;
  }
  complete_model(draft, descriptions);
}

}  // namespace dtengine
