#pragma once

#include <optional>

#include "dtengine/layers/conv.h"

namespace dtengine::tuned {

/// That of dtengine/layers/functional.h. Nothing, if the tuned kernels are off or do not apply.
std::optional<at::Tensor> average_pool(const at::Tensor& input, Extent kernel, Extent stride, Extent padding);

}  // namespace dtengine::tuned
