// Joining, shuffling and cutting the channels of channels-last images, in one pass.
#pragma once

#include <span>
#include <vector>

#include "tuned/pixel_source.h"

namespace dtengine::tuned {

/// The images side by side.
PixelSource side_by_side(std::span<const at::Tensor> maps);

/// Shuffles the source's channels in `groups`, and fills the pieces with them in turn.
void deal_channels(const PixelSource& source, int64_t groups, std::span<const at::Tensor> pieces,
                   const Finish& finish = nullptr);

/// The same into new tensors of equal width.
std::vector<at::Tensor> deal_channels(const PixelSource& source, int64_t groups, int64_t pieces);

/// The same as an autograd node, for maps that suit the tuned kernels.
std::vector<at::Tensor> shuffle_channels(at::TensorList maps, int64_t groups, int64_t pieces);

}  // namespace dtengine::tuned
