#include "engine/model/skipped_initialization.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <torch/library.h>

#include <map>

namespace dtengine {

bool builds_without_draws(const std::function<NamedTensors()>& build) try {
  // The storages are held, so that no other one gets the address of any.
  std::map<const void*, c10::Storage> skipped;
  // Every call passes this key, and only operators that create tensors have a kernel for it.
  torch::Library kernels(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect, __FILE__, __LINE__);
  for (const char* name : {"normal_", "uniform_"}) {
    kernels.impl(name,
                 // NOLINTNEXTLINE(performance-unnecessary-value-param): the operators have this signature.
                 [&skipped](at::Tensor& tensor, double, double, std::optional<at::Generator>) -> at::Tensor& {
                   skipped.emplace(tensor.storage().unsafeGetStorageImpl(), tensor.storage());
                   return tensor.zero_();
                 });
  }
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = generator.get_state();
  for (const auto& [name, weight] : build()) skipped.erase(weight.storage().unsafeGetStorageImpl());
  // Any other kind of draw has come from another place in the stream than it would have.
  return skipped.empty() && generator.get_state().equal(state);
} catch (const std::exception&) {
  return false;
}

}  // namespace dtengine
