#pragma once

#include <string>

namespace dtengine {

/// Whether the SDK's layers use dtengine's own kernels where they apply (the default), or only ATen's.
bool tuned_kernels_enabled();
void enable_tuned_kernels(bool enabled);

/// The instruction set that those kernels use on this processor, such as "AVX2".
std::string kernel_instruction_set();

}  // namespace dtengine
