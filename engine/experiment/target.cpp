#include "engine/experiment/target.h"

#include "engine/config/compose.h"
#include "engine/config/stored.h"
#include "engine/model/weights_source.h"

namespace dtengine {
namespace {

void collect_starts(const Value& value, const std::string& key, std::map<std::string, std::string>& found) {
  for (size_t i = 0; i < value.children.size(); ++i) {
    const Value& child = value.children[i];
    const std::string inner = child_key(key, value.is_map() ? child.key : std::to_string(i));
    if (child.key == "weights" && child.is_scalar() && (key.empty() || value.find("name") != nullptr))
      found[inner] = child.text;
    if (!key.empty() || child.key == "model") collect_starts(child, inner, found);
  }
}

/// Trained weights take the place of the starting ones.
Value without_starts(Value config) {
  for (const auto& [key, location] : starting_weights(config)) {
    if (Value* start = find_key(config, key)) *start = {.key = start->key, .place = start->place};
  }
  return config;
}

/// The model, its task and its preprocessing.
Value inference_part(const Value& config) {
  Value whole = without_starts(config);
  Value part = Value::map();
  part.place = config.place;
  // An error about a key that a section lacks names the section's source.
  const Value section{.kind = Value::Kind::kMap, .place = {.source = config.place.source}};
  const auto take = [&](Value& into, const std::string& key) {
    if (const Value* value = find_key(whole, key)) into.set(value->key, *value);
  };
  if (const Value* task = find_key(whole, "task"); task != nullptr && !task->is_null())
    part.set("task", *task);
  take(part, "model");
  take(part, "blocks");
  Value& data = part.set("data", section);
  for (const char* key : {"data.exif_orientation", "data.background", "data.pixel_range"}) take(data, key);
  Value& val = data.set("val", section);
  take(val, kValTransforms);
  if (const Value* tile = find_key(whole, kTile); tile != nullptr && !tile->is_null()) take(val, kTile);
  take(data, "data.normalize");
  return part;
}

}  // namespace

ModelSource Target::model_source() const {
  ModelSource source{.weights = weights, .is_trained = weights.has_value(), .run = run, .trained_in = run};
  if (const auto folder = weights && !run ? RunFolder::of_weights(files.front()) : std::nullopt)
    source.trained_in = folder->path();
  return source;
}

Target open_target(const fs::path& path, bool best) {
  // Their own config files make them a model.
  if (!best && (is_address(path.string()) || is_hub_folder(path))) {
    const Place place{.source = kCommandLine, .folder = fs::current_path()};
    ConfigSource config{.tree = Value::map({{"weights", Value::string(path.string())}}), .name = "model"};
    config.tree.place = config.tree.children.front().place = place;
    return {.config = std::move(config)};
  }
  if (is_folder(path)) {
    SavedWeights weights = weights_of_run(RunFolder(path), best);
    Target target{.config = ConfigSource::from_run(path), .weights = std::move(weights), .run = path};
    target.files = paths_in(target.config.tree);
    target.config.tree = without_starts(std::move(target.config.tree));
    return target;
  }
  if (best) throw InputError("--best needs a run's folder, and " + display_path(path) + " is not a folder");
  if (!is_weights_file(path)) return {.config = ConfigSource::from_file(path), .files = {path}};

  SavedWeights weights = read_weights_file(path);
  if (weights.is_foreign()) {
    throw InputError(
        display_path(path) +
        ": the file does not say what model it is for; give a config in its place, with weights=<this file>");
  }
  return target_of_weights(std::move(weights), path);
}

Target target_of_weights(SavedWeights weights, const fs::path& file) {
  ConfigSource config{.name = file.stem().string()};
  config.tree = inference_part(
      parse_stored(weights.config, {.source = display_path(file), .author = Place::Author::kWeightsFile},
                   config.problems));
  return {.config = std::move(config), .weights = std::move(weights), .files = {file}};
}

std::map<std::string, std::string> starting_weights(const Value& resolved) {
  std::map<std::string, std::string> found;
  collect_starts(resolved, "", found);
  return found;
}

std::string inference_config(const Value& resolved) {
  return stored_text(inference_part(resolved));
}

}  // namespace dtengine
