cmake_minimum_required(VERSION 3.25)
project(dtengine VERSION 0.3.0 LANGUAGES C CXX)

option(DTENGINE_BUILD_TESTS "Build the tests (needs GoogleTest)" ON)
option(DTENGINE_WERROR "Treat compiler warnings as errors" OFF)
option(DTENGINE_ALL_INSTRUCTION_SETS "Build the kernels for every processor, not only for AVX2 and this one" ON)
option(DTENGINE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Dependencies.cmake)
include(cmake/Toolchain.cmake)

# Dependencies point one way: tools -> engine -> sdk <- plugins.
add_subdirectory(sdk)
add_subdirectory(plugins)
add_subdirectory(engine)
add_subdirectory(tools)
include(cmake/Install.cmake)

if(DTENGINE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
