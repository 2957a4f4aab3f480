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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
set(sources_without_tensors ${sources})
list(FILTER sources_without_tensors EXCLUDE REGEX "/src/(blocks|detection|layers|tuned)/|/(backbone|classifier|optimizer|task|tuning)[.]cpp$")

add_library(dtengine_sdk SHARED "${abi_header}" ${sources})
add_library(dtengine::sdk ALIAS dtengine_sdk)

target_include_directories(dtengine_sdk
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>"
         $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_compile_features(dtengine_sdk PUBLIC cxx_std_20)
# at::parallel_for is a template: compiled without OpenMP, it quietly runs on one thread.
target_link_libraries(dtengine_sdk PUBLIC torch OpenMP::OpenMP_CXX PRIVATE hwy::hwy)
if(TARGET torch_cuda)
  add_library(dtengine_gpu_kernels OBJECT src/detection/gpu_kernels.cu)
  target_include_directories(dtengine_gpu_kernels PRIVATE src)
  target_include_directories(dtengine_gpu_kernels SYSTEM PRIVATE ${TORCH_INCLUDE_DIRS})
  set_target_properties(dtengine_gpu_kernels PROPERTIES
    COMPILE_OPTIONS "--extended-lambda" CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(dtengine_sdk PRIVATE dtengine_gpu_kernels)
  set_source_files_properties(src/detection/nms.cpp src/detection/padded.cpp src/detection/roi_align.cpp
    PROPERTIES COMPILE_DEFINITIONS DTENGINE_HAS_CUDA)
endif()
target_precompile_headers(dtengine_sdk REUSE_FROM dtengine_precompiled)
set_source_files_properties(${sources_without_tensors} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Highway compiles each of these once for every instruction set, by including it again.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS "${DTENGINE_HIGHWAY_TARGETS}")
# At -O2, GCC leaves short loops over vectors rolled, and then keeps a GEMM's sums in memory.
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)
