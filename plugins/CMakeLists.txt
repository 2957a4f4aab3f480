dtengine_add_plugin(resnet models/resnet.cpp)
dtengine_add_plugin(repvgg models/repvgg.cpp)
dtengine_add_plugin(mobilenet models/mobilenet.cpp)
dtengine_add_plugin(shufflenet models/shufflenet.cpp)
dtengine_add_plugin(randwire models/randwire/randwire.cpp models/randwire/graph.cpp models/randwire/routed_stage.cpp)
dtengine_add_plugin(ssd models/ssd/ssd.cpp models/ssd/multibox.cpp)
dtengine_add_plugin(mask_rcnn
  models/mask_rcnn/mask_rcnn.cpp models/mask_rcnn/proposals.cpp models/mask_rcnn/roi_heads.cpp)
dtengine_add_plugin(unet models/unet.cpp)

foreach(task IN ITEMS classification multi_label detection segmentation)
  dtengine_add_plugin(${task} tasks/${task}.cpp)
endforeach()
dtengine_add_plugin(losses losses/losses.cpp)
dtengine_add_plugin(muon optimizers/muon.cpp)

dtengine_add_plugin(repvgg_block blocks/repvgg.cpp)
dtengine_add_plugin(acblock blocks/acblock.cpp)
dtengine_add_plugin(dbb blocks/dbb.cpp)

dtengine_add_plugin(random samplers/random.cpp)
dtengine_add_plugin(sequential samplers/sequential.cpp)
dtengine_add_plugin(class_balanced samplers/class_balanced.cpp)
dtengine_add_plugin(aspect_ratio_grouped samplers/aspect_ratio_grouped.cpp)

dtengine_add_plugin(accuracy metrics/accuracy.cpp)
dtengine_add_plugin(confusion metrics/confusion.cpp)
dtengine_add_plugin(precision_recall metrics/precision_recall.cpp)
dtengine_add_plugin(iou metrics/iou.cpp)
dtengine_add_plugin(coco_map metrics/coco/coco_map.cpp metrics/coco/matching.cpp)

get_property(plugins DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(dtengine_plugins DEPENDS ${plugins})
