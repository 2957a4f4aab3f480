// The ways to convolve channels-last float32 or bfloat16 images on the CPU, and the choice among them.
// Weights and their gradients are float32.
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

  virtual void copy(int64_t first_pixel, int64_t pixels, kernels::Values rows, int64_t row_stride) const = 0;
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

/// No result depends on the number of threads, but for oneDNN's.
struct ConvAlgorithm {
  /// The weight as `forward` wants it.
  at::Tensor (*prepare)(const at::Tensor& weight);
  void (*forward)(const ConvShape& shape, const at::Tensor& input, const at::Tensor& prepared,
                  const at::Tensor& output, const Finish& finish);
  /// Gives the weight's gradient, if that is needed.
  at::Tensor (*backward)(const ConvBackward& task);
  bool prepares_for_backward = false;  ///< The task's weight is then what `prepare` gave.
};

extern const ConvAlgorithm kWinograd;   ///< 3x3 with stride 1 and padding 1, and at least kLine channels.
extern const ConvAlgorithm kDirect;     ///< Any convolution with one group.
extern const ConvAlgorithm kPaired;     ///< The same for bfloat16, with a GEMM on pairs of them.
extern const ConvAlgorithm kDepthwise;  ///< One channel in each group.
extern const ConvAlgorithm kOneDnn;     ///< For bfloat16, with one group.

/// The fastest way in which a processor multiplies bfloat16.
enum class Bf16Unit : uint8_t {
  kNone,    ///< As float32. So on Intel's without AMX too, whose `vdpbf16ps` is slower than that.
  kVector,  ///< AMD's `vdpbf16ps`, at twice the rate of float32.
  kAmx,
};

/// This processor's. Tests set it, to run the other processors' choices.
Bf16Unit& bf16_unit();

/// Null if ATen must do it. It never depends on a timing, so that a resumed run makes the same choice.
const ConvAlgorithm* choose_algorithm(const ConvShape& shape, at::IntArrayRef input_sizes,
                                      at::ScalarType type, bool trains);

std::array<int64_t, 4> output_sizes(const ConvShape& shape, at::IntArrayRef input_sizes);

}  // namespace dtengine::tuned
