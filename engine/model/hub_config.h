// What timm and transformers save beside weights: config.json, and an image processor's config.
#pragma once

#include "engine/download/fetch.h"
#include "engine/model/hub_keys.h"
#include "engine/model/saved_weights.h"

namespace dtengine {

/// The map that one of the Hub's JSON files holds. Throws InputError.
HubJson read_hub_json(const fs::path& path);

/// Finds the file of that name beside the weights, with the meaning of `fetch_beside`.
using FindBeside = std::function<std::optional<fs::path>(const std::string& name, WithoutHub without_hub)>;

/// Adds the architecture and its settings, the classes, the task and the preprocessing. The model checks the
/// settings when it loads the weights. Throws InputError.
void add_hub_config(SavedWeights& weights, const FindBeside& find);

}  // namespace dtengine
