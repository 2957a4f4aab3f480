// All that needs CUDA's own headers. The build links present.cpp, absent.cpp or the tests' mock GPU, so
// callers have no #ifdef.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <string>

namespace dtengine::cuda {

/// Those that dtengine was built with, or "none".
std::string version();
std::string nccl_version();

/// Empty if a GPU can be used. The functions below need one.
std::string why_unavailable();
int device_count();

struct Gpu {
  c10::Device device;
  std::string name;
  bool has_bf16 = false;
};

/// Makes it this thread's current device.
Gpu select(int index);

/// The most memory that tensors have held on the current GPU.
int64_t peak_bytes();

/// Records what `work` queues on the current stream, which must not be the default one, and runs none of it.
/// The result queues all of that again. Graphs share their memory, so a replay overwrites the others'
/// results.
std::function<void()> capture_graph(const std::function<void()>& work);

}  // namespace dtengine::cuda
