#include "engine/experiment/start.h"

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

  const auto open = [&](const std::string& key, const Location& location, const auto& keep) {
    const bool is_wasted_download =
        location.is_address() && loaded.problems.count() > 0 && loaded.config.purpose != Purpose::kInference;
    if (!is_wasted_download) loaded.stage(key, {}, [&] { keep(open_weights(location)); });
  };
  if (const Location& whole = loaded.config.network.start(); !whole.text.empty()) {
    open("weights", whole, [&](SavedWeights weights) { given.weights = std::move(weights); });
    return given;
  }
  for (const auto& [key, location] : starting_weights(OptionType<Config>::write(loaded.config)))
    open(key, {location}, [&](SavedWeights weights) { given.parts[location] = std::move(weights); });
  return given;
}

}  // namespace dtengine
