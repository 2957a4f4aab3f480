#include "engine/train/target.h"

#include "engine/config/yaml.h"
#include "engine/model/weights_source.h"

namespace dtengine {
namespace {

/// Of a model and its parts, whose starting weights are by now part of the whole's.
Value without_weights(Value model) {
  if (model.find("name") != nullptr)
    std::erase_if(model.children, [](const Value& option) { return option.key == "weights"; });
  for (Value& option : model.children) option = without_weights(std::move(option));
  return model;
}

}  // namespace

Target open_target(const fs::path& path, bool best) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    const RunFolder folder(path);
    SavedWeights weights = weights_of_run(folder, best);
    return {.config = ConfigSource::from_file(folder.config()), .weights = std::move(weights)};
  }
  if (best) throw InputError("--best needs a run's folder, and " + display_path(path) + " is not a folder");
  if (!is_weights_file(path)) return {.config = ConfigSource::from_file(path)};

  SavedWeights weights = read_weights_file(path);
  if (weights.is_foreign()) {
    throw InputError(
        display_path(path) +
        ": it does not say what model it is for; give a config as the target, with weights=<this file>");
  }
  return {.config = ConfigSource::from_text(weights.config, path), .weights = std::move(weights)};
}

std::string inference_config(const Value& resolved) {
  const Value& data = *resolved.find("data");
  Value part = Value::map();
  part.set("model", without_weights(*resolved.find("model")));
  part.set("blocks", *resolved.find("blocks"));
  Value& preprocessing = part.set("data", Value::map());
  preprocessing.set("exif_orientation", *data.find("exif_orientation"));
  preprocessing.set("val", Value::map()).set("transforms", *data.find("val")->find("transforms"));
  preprocessing.set("normalize", *data.find("normalize"));
  return yaml_text(part);
}

}  // namespace dtengine
