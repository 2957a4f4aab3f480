// Operations on the channels of maps [N, C, H, W]. Each takes one or more maps that differ only in their
// channels, and treats them as one, side by side. On the CPU, that one is not stored.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "dtengine/layers/activation.h"

#pragma GCC visibility push(default)
namespace dtengine {

/// The result of `at::cat(maps, 1)`, with a faster backward pass on the CPU.
at::Tensor join_channels(at::TensorList maps);

/// Takes one channel from each of `groups` in turn, as ShuffleNet does, and cuts the result into `pieces` of
/// equal width.
std::vector<at::Tensor> shuffle_channels(at::TensorList maps, int64_t groups, int64_t pieces = 1);

/// From the channels' means [N, width, 1, 1], summed over the splits, to a weight for each channel of each
/// split: [N, splits * width, 1, 1].
using GateFunction = std::function<at::Tensor(const at::Tensor& means)>;

/// Cuts the channels into splits of `width`, weighs them as `gate` says, adds them up, and applies the
/// epilogue. With one split it is squeeze-and-excitation, and with more it is split attention or a selective
/// kernel. The width must divide each map's channels.
at::Tensor gated_sum(at::TensorList maps, int64_t width, const GateFunction& gate,
                     const Epilogue& epilogue = {});

}  // namespace dtengine
#pragma GCC visibility pop
