#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace dtengine::tuned {

/// The mean of each channel, as [N, C, 1, 1]. Nothing, unless it is inference on channels-last float32 maps
/// so small that calling ATen's two operators would take longer than the sums.
std::optional<at::Tensor> means_of_small_maps(const at::Tensor& input);

}  // namespace dtengine::tuned
