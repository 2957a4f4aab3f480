find_package(GTest REQUIRED)
include(GoogleTest)
find_plain_library(lmdb lmdb.h)  # It writes the files that the engine reads without it.

add_subdirectory(fixtures)
add_subdirectory(compatibility)

# The tests' own code does little work, and compiles in under half the time without optimisation.
add_precompiled_header(tests_precompiled <gmock/gmock.h> <torch/torch.h>)
target_compile_options(tests_precompiled PRIVATE -O0)
target_link_libraries(tests_precompiled PRIVATE GTest::gmock)
# Small units, since a change usually touches one file of tests.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 8)

# The part of the support that needs no engine.
add_library(tensor_support STATIC support/tensors.cpp)
target_include_directories(tensor_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(tensor_support PUBLIC GTest::gmock PRIVATE torch OpenMP::OpenMP_CXX hwy::hwy)
target_include_directories(tensor_support PRIVATE $<TARGET_PROPERTY:sdk_objects,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(tensor_support PUBLIC -O0)
target_precompile_headers(tensor_support REUSE_FROM tests_precompiled)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX /tensors.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC dtengine_tools tensor_support PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB plain::webp
  plain::lmdb LibArchive::LibArchive)
target_compile_options(test_support PUBLIC -O0)
target_precompile_headers(test_support REUSE_FROM tests_precompiled)
set_source_files_properties(support/image_files.cpp support/paths.cpp support/process.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

# Few programs: linking and loading LibTorch cost more than most tests do.
function(test_program name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM tests_precompiled)
  add_dependencies(${name} dtengine test_fixtures released_plugins)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS ${name})
endfunction()

# These link the SDK's objects in place of its library, to reach the kernels that it hides.
file(GLOB sdk_test_sources CONFIGURE_DEPENDS sdk/*.cpp)
add_executable(sdk_tests ${sdk_test_sources})
target_link_libraries(sdk_tests PRIVATE sdk_objects tensor_support GTest::gtest_main)
target_precompile_headers(sdk_tests REUSE_FROM tests_precompiled)
gtest_discover_tests(sdk_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS sdk_tests)

test_program(unit_tests engine/*.cpp plugins/*.cpp plugins/datasets/*.cpp fuzz/replay_test.cpp)
test_program(cli_tests cli/*.cpp conformance/*.cpp compatibility/*.cpp device/*.cpp)
target_link_libraries(cli_tests PRIVATE Crc32c::crc32c)
target_link_libraries(unit_tests PRIVATE absl::strings JPEG::JPEG)
# The library hides this decoder, and falls back on libjpeg's if it gives up, which a test must be able to see.
target_sources(unit_tests PRIVATE ../sdk/io/src/images/jpeg_entropy.cpp)
# ONNX Runtime judges the exported graphs. They run on the CPU, so the CUDA build leaves them out.
if(NOT TARGET torch_cuda)
  find_package(onnxruntime REQUIRED)
  test_program(onnx_tests onnx/*.cpp)
  target_link_libraries(onnx_tests PRIVATE onnxruntime::onnxruntime)
endif()
if(TARGET torch_cuda)
  test_program(gpu_tests gpu/*_test.cpp)
  # The part of cli_tests that tools/gpu-check takes along.
  add_executable(resume_tests EXCLUDE_FROM_ALL cli/precision_test.cpp cli/resume_test.cpp)
  target_link_libraries(resume_tests PRIVATE test_support GTest::gtest_main)
  target_precompile_headers(resume_tests REUSE_FROM tests_precompiled)
else()
  add_subdirectory(mock_gpu)
endif()
add_subdirectory(cuda_kernels)

add_test(NAME Install.TheSdkExportsOnlyWhatItDeclares
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/exports.sh" "${PROJECT_BINARY_DIR}")
add_test(NAME Install.NoLibraryIsSoughtInTheCurrentFolder
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/library_paths.sh" "${PROJECT_BINARY_DIR}")
add_test(NAME Install.ToolsDevChoosesTheBuildForTheGpu COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/choice_of_build.sh")

# It compiles the scaffolds with this build's compiler, against an installation.
if(NOT DTENGINE_SANITIZE)
  add_test(NAME Install.MovedPrefixBuildsAndRunsEveryScaffold
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/moved_prefix.sh" "${PROJECT_BINARY_DIR}")
  add_test(NAME Install.EveryExampleBuildsAndRuns
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/install/examples.sh" "${PROJECT_BINARY_DIR}")
  set_tests_properties(Install.MovedPrefixBuildsAndRunsEveryScaffold Install.EveryExampleBuildsAndRuns PROPERTIES
    COST 1000 ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()

# For the linter. A test above builds them as a user would.
file(GLOB example_sources CONFIGURE_DEPENDS ../examples/*/*.cpp)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${example_sources})
target_link_libraries(examples PRIVATE dtengine::sdk dtengine::io)

# For the linter too. Only a build without ONNX Runtime uses it.
add_library(without_onnx_runtime OBJECT EXCLUDE_FROM_ALL ../engine/onnx_runtime/absent.cpp)
target_link_libraries(without_onnx_runtime PRIVATE engine_util)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME GpuCheck.ControlFlow COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/gpu_check/control_flow_test.py")
  add_test(NAME Bench.RoundsAndTables COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/bench/tables_test.py")
  add_test(NAME Lint.ItsOwnRulesCanFail COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/lint/rules_test.py")
endif()
add_subdirectory(manual)

add_library(fuzz_targets STATIC fuzz/targets.cpp)
target_link_libraries(fuzz_targets PUBLIC engine_train dataset_objects)
target_precompile_headers(fuzz_targets REUSE_FROM dtengine_precompiled)
target_link_libraries(unit_tests PRIVATE fuzz_targets)

if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  add_executable(fuzz_parsers EXCLUDE_FROM_ALL fuzz/main.cpp)
  target_link_libraries(fuzz_parsers PRIVATE fuzz_targets)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
  if(DTENGINE_SANITIZE)
    foreach(parsers IN ITEMS dtengine_io dataset_objects engine_basics_unit engine_checkpoint engine_plugins engine_protobuf)
      target_compile_options(${parsers} PRIVATE -fsanitize=fuzzer-no-link)
      # The shared one was compiled without that flag.
      set_target_properties(${parsers} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
    endforeach()
  endif()
endif()
