if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# Most of a file's time goes to the same templates of LibTorch, JSON and GoogleMock, which joined files share.
option(CMAKE_UNITY_BUILD "Compile several of a target's files as one" ON)

# The build folder has the layout of an installation, so the program finds its plugins one way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(DTENGINE_PLUGIN_DIR "${PROJECT_BINARY_DIR}/lib/dtengine/plugins")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# -fPIC for programs too: a precompiled header serves only code of its own kind.
add_compile_options(-fPIC -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(DTENGINE_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Without the time stamp, ccache can reuse the precompiled header and all that depends on it.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

# Released builds of LibTorch have it, and the layout of some of its classes, such as RecordFunction, depends on it.
add_compile_definitions(NDEBUG)

# The libtorch.so of pip's wheel exports its own copies of std::filesystem's functions, and remove_all's
# crashes. The real ones win if libstdc++ is linked ahead of it.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR TARGET torch_cuda)
  add_link_options("LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state")
endif()

if(DTENGINE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(-Wno-pass-failed)  # Its checks keep the kernels' loops from unrolling.
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(DTENGINE_SANITIZE)
endif()

# The kernels keep vectors in arrays, which SVE's sizeless types cannot be; Arm processors use NEON. The other sets
# that are left out add nothing that they use.
set(DTENGINE_HIGHWAY_TARGETS "HWY_DISABLED_TARGETS=(HWY_ALL_SVE|HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")

# LibTorch's headers take half a minute to parse, so every target that needs tensors shares one parse.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/precompiled.cpp" CONTENT "")
add_library(dtengine_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(dtengine_precompiled PRIVATE torch OpenMP::OpenMP_CXX)
target_precompile_headers(dtengine_precompiled PRIVATE <torch/torch.h> <filesystem> <span>)
