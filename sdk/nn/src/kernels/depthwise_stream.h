// A depthwise layer with fixed weights, as a stream of an image's rows. The function of the layer before is
// applied as rows are read, and the layer's own as they are written, so neither costs a pass over memory.
#pragma once

#include "kernels/channel_passes.h"
#include "kernels/window.h"

namespace dtengine::kernels {

inline constexpr int64_t kMaxStreamedTaps = 49;

/// Whether `stream_depthwise` has kernels for it.
bool can_stream(const Window& window);

/// The padded rows of the source that a stream keeps between its steps.
struct RowRing {
  /// For steps of at most `rows` of positions.
  RowRing(const Window& window, int64_t source_height, int64_t rows);

  /// The floats that it takes for that many channels.
  int64_t size(int64_t channels) const {
    return (results * kLine) + (slots * width * ((channels + kLine - 1) / kLine) * kLine);
  }

  int64_t group;    ///< The positions that are computed together.
  int64_t width;    ///< The pixels in a padded row.
  int64_t slots;    ///< The rows that it holds.
  int64_t results;  ///< The positions in a step, with those that fill the last group of each row.
};

/// Pixels that follow each other, of which only some channels are used.
struct PixelSlice {
  Values data;
  int64_t stride = 0;
};

/// One step of a stream. All pointers are to the first of its `channels`.
struct DepthwiseStep {
  const Window& window;
  const RowRing& ring;
  float* room = nullptr;  ///< Of the ring's size. It starts as zeros, and serves stream after stream.
  bool is_whole_stream = false;
  int64_t channels = 0;
  int64_t source_height = 0;
  int64_t source_width = 0;

  PixelSlice source;  ///< The rows from `first_new_row` to `end_row`, which no earlier step has read.
  int64_t first_new_row = 0;
  int64_t end_row = 0;
  const ChannelAffine* before = nullptr;  ///< If there is one, the source is float32.

  const float* kernel = nullptr;  ///< [taps, kernel_stride]
  int64_t kernel_stride = 0;
  int64_t first_row = 0;  ///< Of positions.
  int64_t rows = 0;
  ChannelAffine after;
  PixelSlice destination;
  float* sums = nullptr;  ///< Unless it is null, each channel's results are added to it.
};

void stream_depthwise(const DepthwiseStep& step);

/// Replaces each value by its sigmoid, or by its hard sigmoid.
void apply_sigmoid(float* values, int64_t count, bool is_hard);

}  // namespace dtengine::kernels
