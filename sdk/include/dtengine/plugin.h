// A plugin library's entry point. Write it once in each library, outside any namespace:
//
//   DTENGINE_PLUGIN(registry) { registry.add<MyModel>("my_model", "One line about it"); }
#pragma once

#include <torch/version.h>

#include "dtengine/abi.h"
#include "dtengine/component.h"

#if defined(_LIBCPP_VERSION)
#define DTENGINE_CXX_ABI "libc++"
#elif _GLIBCXX_USE_CXX11_ABI
#define DTENGINE_CXX_ABI "libstdc++ (C++11 ABI)"
#else
#define DTENGINE_CXX_ABI "libstdc++ (old ABI)"
#endif

/// What a library was built against. The engine reads it from the file, because by the time dlopen returns,
/// a mismatched library's constructors have already run.
#define DTENGINE_STAMP "SDK ABI=" DTENGINE_SDK_ABI ";LibTorch=" TORCH_VERSION ";C++ library=" DTENGINE_CXX_ABI
#define DTENGINE_STAMP_SECTION ".dtengine_stamp"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a parameter.
#define DTENGINE_PLUGIN(registry)                                                          \
  extern "C" __attribute__((visibility("default"), used, section(DTENGINE_STAMP_SECTION))) \
  const char dtengine_plugin_stamp[] = DTENGINE_STAMP;                                     \
  extern "C" __attribute__((visibility("default"))) void dtengine_register_plugin(         \
      ::dtengine::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
