#pragma once

#include "engine/experiment/experiment.h"

namespace dtengine {

/// Throws, on every rank, an InputError that lists where the ranks' configs, data or plugins differ.
void require_same_experiment(const Experiment& experiment,
                             const std::map<std::string, const SampleSource*>& data);

}  // namespace dtengine
