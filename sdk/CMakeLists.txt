include(cmake/AddPlugin.cmake)

file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS include/*.h)
set(abi_header "${CMAKE_CURRENT_BINARY_DIR}/include/dtengine/abi.h")
add_custom_command(
  OUTPUT "${abi_header}"
  COMMAND "${CMAKE_COMMAND}" "-DHEADERS=${CMAKE_CURRENT_SOURCE_DIR}/include" "-DOUTPUT=${abi_header}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/cmake/WriteAbiHeader.cmake"
  DEPENDS ${public_headers} cmake/WriteAbiHeader.cmake
  COMMENT "Deriving the SDK's ABI id"
  VERBATIM)

set(sources_without_tensors
  src/component.cpp
  src/error.cpp
  src/image.cpp
  src/length.cpp
  src/option_types.cpp
  src/options.cpp
  src/random.cpp
  src/registry.cpp
  src/text.cpp
  src/value.cpp
  src/kernels/channel_passes.cpp
  src/kernels/small_gemm.cpp
  src/kernels/winograd_transforms.cpp)

add_library(dtengine_sdk SHARED
  "${abi_header}"
  ${sources_without_tensors}
  src/classifier.cpp
  src/transform.cpp
  src/tuning.cpp
  src/layers/activation.cpp
  src/layers/batch_norm.cpp
  src/layers/conv.cpp
  src/layers/conv_layer.cpp
  src/layers/fused_batch_norm.cpp
  src/layers/portable_norm_passes.cpp
  src/layers/tuned_norm_passes.cpp
  src/layers/winograd_conv.cpp)
add_library(dtengine::sdk ALIAS dtengine_sdk)

target_include_directories(dtengine_sdk PUBLIC include "${CMAKE_CURRENT_BINARY_DIR}/include" PRIVATE src)
target_compile_features(dtengine_sdk PUBLIC cxx_std_20)
# at::parallel_for is a template: compiled without OpenMP, it quietly runs on one thread.
target_link_libraries(dtengine_sdk PUBLIC torch OpenMP::OpenMP_CXX PRIVATE hwy::hwy)
# The kernels keep vectors in arrays, which SVE's sizeless types cannot be; Arm processors use NEON.
target_compile_definitions(dtengine_sdk PRIVATE "HWY_DISABLED_TARGETS=HWY_ALL_SVE")
target_precompile_headers(dtengine_sdk REUSE_FROM dtengine_precompiled)
set_source_files_properties(${sources_without_tensors} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
