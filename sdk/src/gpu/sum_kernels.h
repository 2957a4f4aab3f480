// The passes over the activations of y = activation(sum of (x * scale + shift) + residual).
#pragma once

#include "gpu/rows.h"
#include "kernels/channel_passes.h"

namespace dtengine::gpu {

/// As many as RepVGG and ACBlock have branches.
inline constexpr int kMostTerms = 3;

/// Per-channel numbers that are null change nothing, and an x that is null is zero.
struct Term {
  const void* x = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* mean = nullptr;
  /// dx = g * scale + x * gain + offset, where g is the gradient before the activation.
  const float* gain = nullptr;
  const float* offset = nullptr;
  void* dx = nullptr;  ///< Null if it is not needed.
};

struct Sum {
  Rows rows;
  int count = 0;
  Term terms[kMostTerms];  // NOLINT(modernize-avoid-c-arrays): a kernel cannot index a std::array.
  const void* residual = nullptr;
  kernels::Nonlinearity activation;
};

/// `parts` is [parts_of_sum, 2, C]: of x - pivot and of its square. The `pivots` are the first row; without
/// them, a small variance beside a large mean would be lost in float32.
void sum_powers(const Rows& rows, const void* x, float* pivots, float* parts, void* stream);

void apply_sum(const Sum& sum, void* y, void* stream);

/// `parts` is [parts_of_sum, 1 + count, C]: of g, and of each term's g * (x - mean). `g` may be null.
void sum_gradients(const Sum& sum, const void* dy, void* g, float* parts, void* stream);

/// The sum has no residual here.
void write_input_gradients(const Sum& sum, const void* dy, void* stream);

}  // namespace dtengine::gpu
