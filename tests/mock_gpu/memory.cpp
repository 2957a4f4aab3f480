#include "tests/mock_gpu/memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <atomic>
#include <map>
#include <mutex>

namespace dtengine::mock {
namespace {

struct Owner {
  c10::Storage storage;
  Ticket last_write;
};

c10::DataPtr pointer_into(const c10::Storage& storage, c10::Device device) {
  return {storage.mutable_data(), new Owner{.storage = storage},
          [](void* owner) { delete static_cast<Owner*>(owner); }, device};
}

at::Tensor alias_on(const at::Tensor& tensor, c10::Device device) {
  c10::Storage storage(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(),
                       pointer_into(tensor.storage(), device),
                       device.is_cpu() ? c10::GetCPUAllocator() : gpu_allocator(), /*resizable=*/true);
  const auto key = device.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1;
  auto alias =
      c10::make_intrusive<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), tensor.dtype());
  alias->set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  return at::Tensor(std::move(alias));
}

struct GpuAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return pointer_into({c10::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator()},
                        {kType, current_gpu()});
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    TORCH_CHECK(current_gpu() == own_gpu, "a thread pins memory before it has selected its GPU");
    void* data = c10::alloc_cpu(bytes + 1);
    const std::scoped_lock lock(mutex);
    blocks[static_cast<const char*>(data)] = bytes + 1;
    return {data, data, &release, at::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  static PinnedAllocator& instance() {
    static auto* const kInstance = new PinnedAllocator;  // Tensors may outlive any static object.
    return *kInstance;
  }

  static void release(void* data) {
    const std::scoped_lock lock(instance().mutex);
    instance().blocks.erase(static_cast<const char*>(data));
    c10::free_cpu(data);
  }

  std::atomic<c10::DeviceIndex> own_gpu = 0;
  std::mutex mutex;
  std::map<const char*, size_t, std::greater<>> blocks;
};

}  // namespace

at::Tensor as_cpu(const at::Tensor& tensor) {
  return alias_on(tensor, at::kCPU);
}

at::Tensor as_mock(const at::Tensor& tensor, c10::Device device) {
  return alias_on(tensor, device);
}

Ticket& last_write(const at::Tensor& tensor) {
  return static_cast<Owner*>(tensor.storage().data_ptr().get_context())->last_write;
}

c10::Allocator* gpu_allocator() {
  static GpuAllocator allocator;
  return &allocator;
}

c10::Allocator* pinned_allocator() {
  return &PinnedAllocator::instance();
}

bool is_pinned(const void* data) {
  PinnedAllocator& allocator = PinnedAllocator::instance();
  const auto* byte = static_cast<const char*>(data);
  const std::scoped_lock lock(allocator.mutex);
  const auto block = allocator.blocks.lower_bound(byte);
  return block != allocator.blocks.end() && byte < block->first + block->second;
}

void claim_gpu(c10::DeviceIndex index) {
  PinnedAllocator::instance().own_gpu = index;
}

}  // namespace dtengine::mock
