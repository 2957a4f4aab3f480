#include "engine/model/skipped_initialization.h"

#include <ATen/ATen.h>
#include <torch/library.h>

namespace dtengine {
namespace {

// NOLINTBEGIN(performance-unnecessary-value-param): the operators have this signature.
at::Tensor& fill_without_drawing(at::Tensor& tensor, double /*first*/, double /*second*/,
                                 std::optional<at::Generator> /*generator*/) {
  return tensor.zero_();
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

// Every call passes this key, and only operators that create tensors have a kernel for it.
SkippedInitialization::SkippedInitialization()
    : kernels_(std::make_unique<torch::Library>(torch::Library::IMPL, "aten", c10::DispatchKey::BackendSelect,
                                                __FILE__, __LINE__)) {
  for (const char* name : {"normal_", "uniform_"}) kernels_->impl(name, &fill_without_drawing);
}

SkippedInitialization::~SkippedInitialization() = default;

}  // namespace dtengine
