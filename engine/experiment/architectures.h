// The models that other frameworks' names, such as "resnet50", stand for.
#pragma once

#include "dtengine/architecture.h"
#include "dtengine/registry.h"

namespace dtengine {

/// The name and the options of the model that has the origin's architecture, or null if no model has it. If
/// `model_name` is not empty, only that model is asked.
Value model_of_architecture(const WeightsOrigin& origin, const Registry& registry,
                            const std::string& model_name = "");

/// The known architectures that share the longest start with the origin's, or else the first of each model.
std::vector<std::string> nearest_architectures(const WeightsOrigin& origin, const Registry& registry);

}  // namespace dtengine
