#pragma once

#include <filesystem>
#include <optional>

#include "engine/train/config.h"
#include "engine/train/trained_weights.h"

namespace dtengine {

/// What a command works on: a config, and the trained weights that go with it, if any.
struct Target {
  ConfigSource config;
  std::optional<TrainedWeights> weights;
};

/// `path` is a config file, a weights file, or a run's folder. A folder gives its best weights if `best`,
/// else its final ones, else its newest checkpoint's. Throws InputError.
Target open_target(const std::filesystem::path& path, bool best);

}  // namespace dtengine
