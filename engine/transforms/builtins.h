// The transforms that are part of the engine. They use the same interfaces as plugins.
#pragma once

#include "dtengine/registry.h"

namespace dtengine {

void register_crops(Registry& registry);
void register_resizes(Registry& registry);
void register_flips_and_turns(Registry& registry);
void register_color_transforms(Registry& registry);
void register_policies(Registry& registry);
void register_mixing(Registry& registry);

inline void register_transforms(Registry& registry) {
  register_resizes(registry);
  register_crops(registry);
  register_flips_and_turns(registry);
  register_color_transforms(registry);
  register_policies(registry);
  register_mixing(registry);
}

}  // namespace dtengine
