file(GLOB zoo_sources CONFIGURE_DEPENDS models/zoo/*.cpp)
add_library(zoo STATIC ${zoo_sources})
target_link_libraries(zoo PUBLIC dtengine::sdk)
target_precompile_headers(zoo REUSE_FROM dtengine_precompiled)

function(add_classifier name)
  dtengine_add_plugin(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE zoo)
endfunction()

foreach(family IN ITEMS convnext efficientnet ghostnet mnasnet mobilenet repvgg resnest resnet shufflenet sknet)
  add_classifier(${family} models/${family}.cpp)
endforeach()
add_classifier(randwire models/randwire/randwire.cpp models/randwire/graph.cpp models/randwire/routed_stage.cpp)
add_classifier(vit models/vit/vit.cpp models/vit/options.cpp models/vit/weights.cpp)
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

# Those above leave their arithmetic to the SDK and to LibTorch.
get_property(built_on_tensors DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
optimize_lightly(${built_on_tensors})

dtengine_add_plugin(random samplers/random.cpp)
dtengine_add_plugin(sequential samplers/sequential.cpp)
dtengine_add_plugin(class_balanced samplers/class_balanced.cpp)
dtengine_add_plugin(aspect_ratio_grouped samplers/aspect_ratio_grouped.cpp)

dtengine_add_plugin(accuracy metrics/accuracy.cpp)
dtengine_add_plugin(confusion metrics/confusion.cpp)
dtengine_add_plugin(precision_recall metrics/precision_recall.cpp)
dtengine_add_plugin(iou metrics/iou.cpp)
dtengine_add_plugin(coco_map metrics/coco/coco_map.cpp metrics/coco/confidence.cpp metrics/coco/matching.cpp)

get_property(plugins DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(dtengine_plugins DEPENDS ${plugins})
