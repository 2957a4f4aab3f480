// The optimizers that are part of the engine. They use the same interface as plugins.
#pragma once

#include "dtengine/optimizer.h"
#include "dtengine/registry.h"

namespace dtengine {

void register_optimizers(Registry& registry);

}  // namespace dtengine
