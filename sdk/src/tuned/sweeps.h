// A convolution and its input gradient as sweeps of a window; see kernels/window.h.
#pragma once

#include <vector>

#include "dtengine/layers/conv.h"
#include "kernels/window.h"

namespace dtengine::tuned {

/// It has no positions if the input is smaller than the kernel.
kernels::Window forward_window(const ConvShape& shape, at::IntArrayRef input_sizes);

/// Reads the output's gradient, and writes some pixels of the input's.
struct BackwardSweep {
  kernels::Window window;     ///< It has no taps if the convolution steps over those pixels.
  std::vector<int64_t> taps;  ///< Which of the kernel's taps each of the window's is.
};

/// Between them, they write each pixel once.
std::vector<BackwardSweep> backward_sweeps(const ConvShape& shape, at::IntArrayRef input_sizes);

}  // namespace dtengine::tuned
