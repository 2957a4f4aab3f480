file(GLOB zoo_sources CONFIGURE_DEPENDS models/zoo/*.cpp)
add_library(zoo STATIC ${zoo_sources})
target_link_libraries(zoo PUBLIC dtengine::sdk)
target_precompile_headers(zoo REUSE_FROM dtengine_precompiled)

function(add_classifier name)
  dtengine_add_plugin(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE zoo)
endfunction()

foreach(family IN ITEMS convnext efficientnet ghostnet hgnet_v2 mnasnet mobilenet repvgg resnest resnet shufflenet sknet
    small_convnet)
  add_classifier(${family} models/${family}.cpp)
endforeach()
add_classifier(randwire models/randwire/randwire.cpp models/randwire/graph.cpp models/randwire/routed_stage.cpp)
add_classifier(vit models/vit/vit.cpp models/vit/options.cpp models/vit/weights.cpp)
dtengine_add_plugin(ssd models/ssd/ssd.cpp models/ssd/multibox.cpp)
dtengine_add_plugin(mask_rcnn
  models/mask_rcnn/mask_rcnn.cpp models/mask_rcnn/proposals.cpp models/mask_rcnn/roi_heads.cpp)
dtengine_add_plugin(detr models/detr/detr.cpp models/detr/transformer.cpp models/detr/weights.cpp)
file(GLOB dfine_sources CONFIGURE_DEPENDS models/dfine/*.cpp)
dtengine_add_plugin(dfine ${dfine_sources})
target_link_libraries(dfine PRIVATE zoo)
dtengine_add_plugin(unet models/unet.cpp)

foreach(task IN ITEMS classification multi_label detection segmentation)
  dtengine_add_plugin(${task} tasks/${task}.cpp)
endforeach()
dtengine_add_plugin(losses losses/losses.cpp)
dtengine_add_plugin(optimizers optimizers/optimizers.cpp)
dtengine_add_plugin(muon optimizers/muon.cpp)
dtengine_add_plugin(schedules schedules/schedules.cpp)
dtengine_add_plugin(layer_norms callbacks/layer_norms.cpp)

dtengine_add_plugin(repvgg_block blocks/repvgg.cpp)
dtengine_add_plugin(acblock blocks/acblock.cpp)
dtengine_add_plugin(dbb blocks/dbb.cpp)
dtengine_add_plugin(lora blocks/lora.cpp)

# Those above leave their arithmetic to the SDK and to LibTorch.
get_property(built_on_tensors DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
optimize_lightly(${built_on_tensors})

file(GLOB_RECURSE transform_sources CONFIGURE_DEPENDS transforms/*.cpp)
dtengine_add_plugin(transforms ${transform_sources})
target_include_directories(transforms PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(transforms PRIVATE hwy::hwy)
# Highway includes it again for every instruction set. Fused multiply-adds would round otherwise in some of them.
set_source_files_properties(transforms/pixel_kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "${DTENGINE_HIGHWAY_TARGETS}" COMPILE_OPTIONS -ffp-contract=off)

# The objects are a target of their own, so that tests and fuzzers can link the parsers.
file(GLOB_RECURSE dataset_sources CONFIGURE_DEPENDS datasets/*.cpp)
add_library(dataset_objects OBJECT ${dataset_sources})
target_include_directories(dataset_objects PUBLIC "${PROJECT_SOURCE_DIR}")
# spdlog first: PyTorch's wheel has fmt headers too, which need not be the ones that spdlog was built with.
target_link_libraries(dataset_objects PUBLIC spdlog::spdlog dtengine::io nlohmann_json::nlohmann_json
  ZLIB::ZLIB pugixml::pugixml simdjson::simdjson absl::strings LibArchive::LibArchive)
target_precompile_headers(dataset_objects REUSE_FROM dtengine_precompiled)
set_target_properties(dataset_objects PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
dtengine_add_plugin(datasets)
target_link_libraries(datasets PRIVATE dataset_objects)

dtengine_add_plugin(random samplers/random.cpp)
dtengine_add_plugin(sequential samplers/sequential.cpp)
dtengine_add_plugin(class_balanced samplers/class_balanced.cpp)
dtengine_add_plugin(aspect_ratio_grouped samplers/aspect_ratio_grouped.cpp)

dtengine_add_plugin(accuracy metrics/accuracy.cpp)
dtengine_add_plugin(confusion metrics/confusion.cpp)
dtengine_add_plugin(precision_recall metrics/precision_recall.cpp)
dtengine_add_plugin(iou metrics/iou.cpp)
dtengine_add_plugin(coco_map
  metrics/coco/coco_map.cpp metrics/coco/confidence.cpp metrics/coco/matching.cpp metrics/coco/mix_ups.cpp)

get_property(plugins DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(dtengine_plugins DEPENDS ${plugins})

# dlopen walks through all that a library depends on, which for LibTorch takes a millisecond each time. So the
# built-in plugins do not name the SDK's libraries, and take their symbols from the program, which has loaded them.
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.27)
  list(REMOVE_ITEM plugins dataset_objects)
  foreach(plugin IN LISTS plugins)
    foreach(property IN ITEMS LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
      get_property(libraries TARGET ${plugin} PROPERTY ${property})
      list(TRANSFORM libraries REPLACE "^dtengine::.+" "$<COMPILE_ONLY:\\0>")
      set_property(TARGET ${plugin} PROPERTY ${property} ${libraries})
    endforeach()
    add_dependencies(${plugin} dtengine_io)
  endforeach()
endif()
