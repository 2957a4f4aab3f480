dtengine_add_plugin(resnet models/resnet.cpp)

dtengine_add_plugin(repvgg_block blocks/repvgg.cpp)
dtengine_add_plugin(acblock blocks/acblock.cpp)
dtengine_add_plugin(dbb blocks/dbb.cpp)

dtengine_add_plugin(random samplers/random.cpp)
dtengine_add_plugin(sequential samplers/sequential.cpp)

dtengine_add_plugin(accuracy metrics/accuracy.cpp)

get_property(plugins DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(dtengine_plugins DEPENDS ${plugins})
