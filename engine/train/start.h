#pragma once

#include <map>
#include <optional>

#include "engine/train/config.h"
#include "engine/train/saved_run.h"

namespace dtengine {

/// The weights that the model starts from.
struct Start {
  std::optional<SavedWeights> weights;
  bool is_trained = false;      ///< They are the target's own, and not the config's `weights`.
  std::optional<fs::path> run;  ///< The folder of the run that is used or resumed.
  const SavedRun* resumed = nullptr;
  std::map<std::string, SavedWeights> parts;  ///< Without `weights`, those of the model's parts, by location.
};

/// Adds the weights that the config names, unless `given` has a target's. A resumed run opens none: its
/// checkpoint stands in for them.
Start open_start(LoadedConfig& loaded, Start given);

}  // namespace dtengine
