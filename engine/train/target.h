#pragma once

#include <filesystem>
#include <optional>

#include "engine/model/saved_weights.h"
#include "engine/train/config.h"

namespace dtengine {

/// What a command works on: a config, and the trained weights that go with it, if any.
struct Target {
  ConfigSource config;
  std::optional<SavedWeights> weights;
};

/// `path` is a config file, a weights file, or a run's folder. A folder gives its best weights if `best`,
/// else its final ones, else its newest checkpoint's. Throws InputError.
Target open_target(const std::filesystem::path& path, bool best);

/// The part of a resolved config that saved weights carry, and that makes them a target.
std::string inference_config(const Value& resolved);

}  // namespace dtengine
