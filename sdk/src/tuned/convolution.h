// The ways to convolve channels-last float32 images on the CPU, and the choice among them.
#pragma once

#include <functional>

#include "dtengine/layers/conv.h"
#include "kernels/prefetch.h"

namespace dtengine::tuned {

/// Is told of each run of output pixels as soon as it is complete, while it is still in cache. Runs of one
/// part (see Partition) come in order, on one thread.
using Finish = std::function<void(int64_t part, int64_t first_pixel, int64_t pixels)>;

/// The gradient of a convolution's output. It is worked out when asked for, so that an algorithm that needs
/// each pixel once does not have it go through memory.
class OutputGradient {
 public:
  virtual ~OutputGradient() = default;

  virtual void copy(int64_t first_pixel, int64_t pixels, float* rows, int64_t row_stride) const = 0;
  /// What `copy` would read.
  virtual kernels::UpcomingPair sources(int64_t first_pixel, int64_t pixels) const = 0;
  virtual const at::Tensor& whole() = 0;
};

struct ConvBackward {
  const ConvShape& shape;
  const at::Tensor& input;
  const at::Tensor& weight;
  OutputGradient& output_gradient;
  at::Tensor input_gradient;  ///< To be filled in, if defined.
  bool adds = false;          ///< To what `input_gradient` holds.
  bool needs_weight_gradient = false;
};

/// No result depends on the number of threads.
struct ConvAlgorithm {
  /// The weight as `forward` wants it.
  at::Tensor (*prepare)(const at::Tensor& weight);
  void (*forward)(const ConvShape& shape, const at::Tensor& input, const at::Tensor& prepared,
                  const at::Tensor& output, const Finish& finish);
  /// Gives the weight's gradient, if that is needed.
  at::Tensor (*backward)(const ConvBackward& task);
};

extern const ConvAlgorithm kWinograd;   ///< 3x3 with stride 1 and padding 1, and at least kLine channels.
extern const ConvAlgorithm kDirect;     ///< Any convolution with one group.
extern const ConvAlgorithm kDepthwise;  ///< One channel in each group.

/// Null if ATen must do it. It depends on shapes alone, never on a timing, so that a resumed run makes the
/// same choice.
const ConvAlgorithm* choose_algorithm(const ConvShape& shape, at::IntArrayRef input_sizes, bool trains);

std::array<int64_t, 4> output_sizes(const ConvShape& shape, at::IntArrayRef input_sizes);

}  // namespace dtengine::tuned
