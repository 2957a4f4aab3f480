find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(fixtures)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC engine_train GTest::gmock PRIVATE hwy::hwy JPEG::JPEG PNG::PNG ZLIB::ZLIB)
target_precompile_headers(test_support REUSE_FROM dtengine_precompiled)
set_source_files_properties(support/image_files.cpp support/paths.cpp support/process.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

# Few programs: linking and loading LibTorch cost more than most tests do.
function(test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM dtengine_precompiled)
  add_dependencies(${name} dtengine test_fixtures)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS ${name})
endfunction()

test_program(unit_tests sdk/*.cpp engine/*.cpp plugins/*.cpp)
test_program(cli_tests cli/*.cpp)
