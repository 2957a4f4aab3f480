// The ways to convolve channels-last float32 or bfloat16 images on the CPU, and the choice among them.
// Weights and their gradients are float32.
#pragma once

#include <span>
#include <vector>

#include "dtengine/layers/conv.h"
#include "tuned/pixel_source.h"

namespace dtengine::tuned {

/// Where a convolution leaves its pixels.
struct Destination {
  at::Tensor tensor;  ///< To be filled in, if defined.
  bool adds = false;  ///< To what it holds.
  Finish finish;
  /// If there are any, they take the channels in turn, and `tensor` has only sizes. See `can_write_parts`.
  std::vector<at::Tensor> parts;

  std::span<const at::Tensor> tensors() const {
    return parts.empty() ? std::span(&tensor, 1) : std::span(parts);
  }
};

struct ConvBackward {
  const ConvShape& shape;
  const PixelSource& input;
  const at::Tensor& weight;
  const PixelSource& output_gradient;
  Destination input_gradient;
  bool needs_weight_gradient = false;
};

/// No result depends on the number of threads, but for oneDNN's.
struct ConvAlgorithm {
  /// The weight as `forward` wants it.
  at::Tensor (*prepare)(const at::Tensor& weight);
  void (*forward)(const ConvShape& shape, const PixelSource& input, const at::Tensor& prepared,
                  const at::Tensor& output, const Finish& finish);
  /// Gives the weight's gradient, if that is needed.
  at::Tensor (*backward)(const ConvBackward& task);
  /// It is a library's, which takes whole tensors. The task's weight is then what `prepare` gave.
  bool is_external = false;
};

extern const ConvAlgorithm kWinograd;    ///< 3x3 with stride 1 and padding 1, and at least kLine channels.
extern const ConvAlgorithm kWinograd16;  ///< The same for bfloat16, with a GEMM on int16.
/// kWinograd's forward pass to the bit, for a layer that `has_few_tiles`. It has no backward pass.
extern const ConvAlgorithm kWinogradOfFewTiles;
extern const ConvAlgorithm kDirect;     ///< Any convolution with one group.
extern const ConvAlgorithm kPaired;     ///< The same for bfloat16, with a GEMM on pairs of them.
extern const ConvAlgorithm kDepthwise;  ///< One channel in each group, or few.
extern const ConvAlgorithm kOneDnn;     ///< For bfloat16, with one group.

/// The fastest way in which a processor multiplies bfloat16.
enum class Bf16Unit : uint8_t {
  kNone,    ///< As float32. So on Intel's without AMX too, whose `vdpbf16ps` is slower than that.
  kVector,  ///< AMD's `vdpbf16ps`, at twice the rate of float32.
  kAmx,
};

/// This processor's. Tests set it, to run the other processors' choices.
Bf16Unit& bf16_unit();

/// Null if ATen must do it. It never depends on a timing, so that a resumed run makes the same choice. For
/// wide groups it is a dense algorithm, which wide_groups.h applies to each.
const ConvAlgorithm* choose_algorithm(const ConvShape& shape, at::IntArrayRef input_sizes,
                                      at::ScalarType type, bool trains);

bool has_few_tiles(const ConvShape& shape, at::IntArrayRef input_sizes);

/// Whether the input's gradient can go to a Destination with parts.
bool can_write_parts(const ConvAlgorithm& algorithm, const ConvShape& shape);

ConvShape shape_of_group(ConvShape shape);

std::array<int64_t, 4> output_sizes(const ConvShape& shape, at::IntArrayRef input_sizes);

}  // namespace dtengine::tuned
