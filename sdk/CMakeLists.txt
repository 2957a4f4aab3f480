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
file(GLOB gpu_layers CONFIGURE_DEPENDS src/gpu/*.cpp)
list(FILTER gpu_layers EXCLUDE REGEX "/absent[.]cpp$")
if(TARGET torch_cuda)
  list(FILTER sources EXCLUDE REGEX "/gpu/absent[.]cpp$")
else()
  list(REMOVE_ITEM sources ${gpu_layers})
endif()
set(sources_without_tensors ${sources})
list(FILTER sources_without_tensors EXCLUDE REGEX "/src/(blocks|detection|gpu|layers|tuned)/|/(backbone|classifier|optimizer|task|tuning)[.]cpp$")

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
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/*.cu)
  add_library(dtengine_gpu_kernels OBJECT ${cuda_sources})
  target_include_directories(dtengine_gpu_kernels PRIVATE src)
  target_include_directories(dtengine_gpu_kernels SYSTEM PRIVATE ${TORCH_INCLUDE_DIRS})
  set_target_properties(dtengine_gpu_kernels PROPERTIES
    COMPILE_OPTIONS "--extended-lambda" CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_link_libraries(dtengine_sdk PRIVATE dtengine_gpu_kernels)
  set_source_files_properties(${gpu_layers} src/detection/nms.cpp src/detection/padded.cpp src/detection/roi_align.cpp
    PROPERTIES COMPILE_DEFINITIONS DTENGINE_HAS_CUDA)
else()
  # For the linter.
  add_library(gpu_layers OBJECT EXCLUDE_FROM_ALL ${gpu_layers})
  target_include_directories(gpu_layers PRIVATE src)
  target_link_libraries(gpu_layers PRIVATE dtengine::sdk)
endif()
target_precompile_headers(dtengine_sdk REUSE_FROM dtengine_precompiled)
set_source_files_properties(${sources_without_tensors} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Highway compiles each of these once for every instruction set, by including it again.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_DEFINITIONS "${DTENGINE_HIGHWAY_TARGETS}")
# At -O2, GCC leaves short loops over vectors rolled, and then keeps a GEMM's sums in memory.
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fpeel-loops>)
