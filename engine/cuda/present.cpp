#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "dtengine/text.h"
#include "engine/cuda/cuda.h"
#include "engine/cuda/nccl.h"

namespace dtengine {

std::string cuda::version() {
  return concat(CUDART_VERSION / 1000, '.', CUDART_VERSION % 1000 / 10);
}

std::string cuda::nccl_version() {
  return concat(NCCL_MAJOR, '.', NCCL_MINOR, '.', NCCL_PATCH);
}

std::string cuda::why_unavailable() {
  return device_count() > 0 ? "" : "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES";
}

int cuda::device_count() {
  return c10::cuda::device_count();
}

cuda::Gpu cuda::select(int index) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  const cudaDeviceProp& properties = *at::cuda::getCurrentDeviceProperties();
  return {.name = properties.name, .has_bf16 = properties.major >= 8};
}

void cuda::upload(const std::vector<at::Tensor*>& tensors, at::Device device) {
  // Always the same one: the allocator keeps a pool of memory for each stream.
  static const c10::cuda::CUDAStream kCopying =
      c10::cuda::getStreamFromPool(/*isHighPriority=*/false, device.index());
  const c10::cuda::CUDAStream computing = c10::cuda::getCurrentCUDAStream(device.index());
  const c10::cuda::CUDAStreamGuard guard(kCopying);
  for (at::Tensor* tensor : tensors) {
    *tensor = tensor->to(device, /*non_blocking=*/true);
    tensor->record_stream(computing);  // Or its memory could be reused while it is still being read.
  }
  at::cuda::CUDAEvent copied;
  copied.record(kCopying);
  copied.block(computing);
}

std::function<void()> cuda::mark_queue() {
  const auto event = std::make_shared<at::cuda::CUDAEvent>();
  event->record();
  return [event] { event->synchronize(); };
}

c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                    int size, std::chrono::milliseconds timeout) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
}

}  // namespace dtengine
