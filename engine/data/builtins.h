// The data sets and transforms that are part of the engine. They use the same interfaces as plugins.
#pragma once

#include "dtengine/registry.h"

namespace dtengine {

void register_idx(Registry& registry);
void register_image_folder(Registry& registry);
void register_synthetic(Registry& registry);
void register_geometric_transforms(Registry& registry);

inline void register_data_builtins(Registry& registry) {
  register_idx(registry);
  register_image_folder(registry);
  register_synthetic(registry);
  register_geometric_transforms(registry);
}

}  // namespace dtengine
