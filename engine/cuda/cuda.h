// All that needs CUDA's own headers. The build picks present.cpp or absent.cpp, so callers have no #ifdef.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

namespace dtengine::cuda {

/// Those that dtengine was built with, or "none".
std::string version();
std::string nccl_version();

/// Empty if a GPU can be used. The functions below need one.
std::string why_unavailable();
int device_count();

struct Gpu {
  std::string name;
  bool has_bf16 = false;
};

/// Makes it this thread's current device.
Gpu select(int index);

/// Replaces pinned tensors with copies on `device`. The copying runs on a stream of its own, beside the
/// previous step's work; what is queued afterwards waits for it, and the host does not.
void upload(const std::vector<at::Tensor*>& tensors, at::Device device);

/// Returns a function that blocks until the work queued so far is done, but not any queued later.
std::function<void()> mark_queue();

}  // namespace dtengine::cuda
