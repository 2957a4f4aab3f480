#pragma once

#include "engine/data/sample_source.h"

namespace dtengine {

/// Throws InputError if the validation transforms of `options` show a classifier under 30% of the usual image
/// of `train`. Whatever decides the class may lie in the rest.
void require_enough_in_view(const DataOptions& options, const SampleSource& train);

}  // namespace dtengine
