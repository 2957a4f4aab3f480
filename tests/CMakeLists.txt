find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(fixtures)

# One program for all tests: linking and loading LibTorch cost more than most tests do.
file(GLOB test_sources CONFIGURE_DEPENDS support/*.cpp sdk/*.cpp engine/*.cpp plugins/*.cpp cli/*.cpp)
add_executable(dtengine_tests ${test_sources})
target_link_libraries(dtengine_tests PRIVATE
  engine_train GTest::gmock GTest::gtest_main hwy::hwy JPEG::JPEG PNG::PNG ZLIB::ZLIB)
target_precompile_headers(dtengine_tests REUSE_FROM dtengine_precompiled)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
add_dependencies(dtengine_tests dtengine test_fixtures)
gtest_discover_tests(dtengine_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
