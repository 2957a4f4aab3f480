dtengine_add_plugin(resnet models/resnet.cpp)
dtengine_add_plugin(repvgg models/repvgg.cpp)
dtengine_add_plugin(mobilenet models/mobilenet.cpp)
dtengine_add_plugin(shufflenet models/shufflenet.cpp)
dtengine_add_plugin(randwire models/randwire/randwire.cpp models/randwire/graph.cpp models/randwire/routed_stage.cpp)

dtengine_add_plugin(repvgg_block blocks/repvgg.cpp)
dtengine_add_plugin(acblock blocks/acblock.cpp)
dtengine_add_plugin(dbb blocks/dbb.cpp)

dtengine_add_plugin(random samplers/random.cpp)
dtengine_add_plugin(sequential samplers/sequential.cpp)

dtengine_add_plugin(accuracy metrics/accuracy.cpp)

get_property(plugins DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(dtengine_plugins DEPENDS ${plugins})
