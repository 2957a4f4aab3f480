// A convolution in wide groups is a dense one for each group, on a copy of its channels. These take any
// algorithm and shape that `choose_algorithm` pairs, and pass on those that need no such help.
#pragma once

#include "tuned/convolution.h"

namespace dtengine::tuned {

/// What the algorithm's `prepare` gives, for each of its calls.
using PreparedWeights = std::vector<at::Tensor>;

PreparedWeights prepare_groups(const ConvAlgorithm& algorithm, const ConvShape& shape,
                               const at::Tensor& weight);

void convolve_groups(const ConvAlgorithm& algorithm, const ConvShape& shape, const PixelSource& input,
                     const PreparedWeights& prepared, const at::Tensor& output, const Finish& finish);

at::Tensor convolve_groups_backward(const ConvAlgorithm& algorithm, const ConvBackward& task);

}  // namespace dtengine::tuned
