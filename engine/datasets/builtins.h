// The data sets that are part of the engine. They use the same interface as plugins.
#pragma once

#include "dtengine/registry.h"

namespace dtengine {

void register_cifar(Registry& registry);
void register_coco(Registry& registry);
void register_idx(Registry& registry);
void register_image_folder(Registry& registry);
void register_image_list(Registry& registry);
void register_labelme(Registry& registry);
void register_lmdb(Registry& registry);
void register_mask_folder(Registry& registry);
void register_scenes(Registry& registry);
void register_synthetic(Registry& registry);
void register_voc(Registry& registry);
void register_webdataset(Registry& registry);
void register_yolo(Registry& registry);

inline void register_datasets(Registry& registry) {
  register_image_folder(registry);
  register_image_list(registry);
  register_idx(registry);
  register_cifar(registry);
  register_lmdb(registry);
  register_webdataset(registry);
  register_coco(registry);
  register_voc(registry);
  register_yolo(registry);
  register_labelme(registry);
  register_mask_folder(registry);
  register_scenes(registry);
  register_synthetic(registry);
}

}  // namespace dtengine
