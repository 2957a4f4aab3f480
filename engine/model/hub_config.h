// What timm and transformers save beside weights: config.json, and preprocessor_config.json.
#pragma once

#include <functional>

#include "engine/model/saved_weights.h"
#include "engine/util/json.h"

namespace dtengine {

/// Adds the architecture, the classes and the preprocessing, as far as the files state them. `read` gives
/// null for a file that is not there. Throws InputError.
void add_hub_config(SavedWeights& weights, const std::function<Json(const std::string& name)>& read);

}  // namespace dtengine
