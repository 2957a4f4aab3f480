#include <ATen/cuda/CUDAContext.h>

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
  return {.device = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(index)),
          .name = properties.name,
          .has_bf16 = properties.major >= 8};
}

c10::intrusive_ptr<c10d::Backend> make_nccl_backend(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                    int size, std::chrono::milliseconds timeout) {
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
}

}  // namespace dtengine
