file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(dtengine ${cli_sources})
target_link_libraries(dtengine PRIVATE engine_train CLI11::CLI11)
target_precompile_headers(dtengine REUSE_FROM dtengine_precompiled)
set_source_files_properties(cli/main.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS "DTENGINE_VERSION=\"${PROJECT_VERSION}\"")
add_dependencies(dtengine dtengine_plugins)

add_executable(parity_probe EXCLUDE_FROM_ALL parity/probe.cpp)
target_link_libraries(parity_probe PRIVATE engine_train)
target_precompile_headers(parity_probe REUSE_FROM dtengine_precompiled)
add_dependencies(parity_probe dtengine_plugins)

add_executable(kernel_bench EXCLUDE_FROM_ALL bench/kernels.cpp)
target_link_libraries(kernel_bench PRIVATE engine_train)
target_precompile_headers(kernel_bench REUSE_FROM dtengine_precompiled)
