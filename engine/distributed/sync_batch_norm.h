#pragma once

#include <torch/nn/module.h>

#include <string>
#include <vector>

#include "engine/distributed/process_group.h"

namespace dtengine {

/// Makes the model's batch norms take their statistics over all ranks of `group`, and logs what it did.
/// Those in modules that match `skippable` stay local: a rank that skipped one would leave the others
/// waiting.
/// Returns how many it reaches.
int synchronize_batch_norms(const torch::nn::Module& model, const ProcessGroup& group,
                            const std::vector<std::string>& skippable);

}  // namespace dtengine
