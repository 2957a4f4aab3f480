// Whatever a user sets either takes effect or is refused.
#pragma once

#include "engine/experiment/data_set_up.h"

namespace dtengine {

/// Adds a problem for each key that the user has set and that would change nothing. The values that a run has
/// already started with are left alone.
void refuse_unused_keys(LoadedConfig& loaded, const Start& start, const Datasets& data);

}  // namespace dtengine
