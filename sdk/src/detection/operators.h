// The detection kernels are registered operators, so LibTorch picks the one for a tensor's device.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace dtengine::detection {

/// `kernel` serves the CPU, and CUDA if the build has it.
template <class Kernel>
void define_operator(torch::Library& library, const char* name, Kernel* kernel) {
  library.def(name, torch::dispatch(c10::DispatchKey::CPU, kernel));
#ifdef DTENGINE_HAS_CUDA
  library.impl(name, torch::dispatch(c10::DispatchKey::CUDA, kernel));
#endif
}

template <class Kernel>
c10::TypedOperatorHandle<Kernel> find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Kernel>();
}

}  // namespace dtengine::detection
