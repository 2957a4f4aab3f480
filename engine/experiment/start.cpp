#include "engine/experiment/start.h"

#include "engine/experiment/model_choice.h"
#include "engine/experiment/target.h"
#include "engine/model/weights_source.h"

namespace dtengine {

Start open_start(LoadedConfig& loaded, Start given) {
  if (given.resumed != nullptr) {
    // Without starting weights, the config alone gives the model, and the checkpoint is held against that.
    if (!starting_weights(given.resumed->config).empty()) given.weights = given.resumed->weights;
    given.is_trained = true;
  }
  if (given.is_trained) return given;

  const std::vector<StartingPoint> points = starting_points(loaded);
  Problems others = loaded.problems;
  for (const StartingPoint& point : points) {
    if (point.name.empty()) others.take("model");
  }
  std::map<std::string, Value> descriptions;
  for (const StartingPoint& point : points) {
    const bool is_wasted_download =
        point.location.is_address() && others.count() > 0 && loaded.config.purpose != Purpose::kInference;
    // Its name was to come from the weights.
    if (point.name.empty()) loaded.problems.take(point.model_key);
    if (is_wasted_download) continue;
    loaded.stage(point.key, {}, [&] {
      SavedWeights weights = open_weights(point.location);
      descriptions[point.model_key] = describe_model(point, weights, loaded.registry);
      (point.model_key == "model" ? given.weights.emplace() : given.parts[point.location.text]) =
          std::move(weights);
    });
  }
  complete_model(loaded, descriptions);
  return given;
}

}  // namespace dtengine
