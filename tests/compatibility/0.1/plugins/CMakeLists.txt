cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug")
project(my_sampler LANGUAGES CXX)

# The hint is the dtengine that wrote this file. -DCMAKE_PREFIX_PATH=... chooses another.
find_package(dtengine 0.1 REQUIRED HINTS [[/opt/dtengine]])
dtengine_add_plugin(my_sampler my_sampler.cpp)

enable_testing()
add_test(NAME contract COMMAND dtengine::dtengine check-plugin $<TARGET_FILE:my_sampler>)
