#pragma once

#include <optional>

#include "dtengine/layers/activation.h"

namespace dtengine::tuned {

/// A group norm and its epilogue as one autograd node. Nothing, if the tuned kernels are off or do not apply.
std::optional<at::Tensor> group_norm(const at::Tensor& input, int64_t groups, const at::Tensor& weight,
                                     const at::Tensor& bias, double eps, const Epilogue& epilogue);

}  // namespace dtengine::tuned
