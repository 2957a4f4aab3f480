// A mock tensor's memory is the CPU's, under another device's name.
#pragma once

#include <ATen/core/Tensor.h>

#include "tests/mock_gpu/queue.h"

namespace dtengine::mock {

/// Each shares its argument's memory.
at::Tensor as_cpu(const at::Tensor& tensor);
at::Tensor as_mock(const at::Tensor& tensor, c10::Device device);

/// The last operation that wrote to its storage.
Ticket& last_write(const at::Tensor& tensor);

c10::Allocator* gpu_allocator();
c10::Allocator* pinned_allocator();
bool is_pinned(const void* data);
/// From now on, pinning memory on a thread that has another GPU is an error: it would make a context there.
void claim_gpu(c10::DeviceIndex index);

}  // namespace dtengine::mock
