// The passes of a ChannelGate before the last layer of a chain. Neither the gate's input nor its output is
// stored: the last layer scales the pixels as it reads them.
#pragma once

#include <map>

#include "tuned/pixel_source.h"

namespace dtengine::tuned {

/// The source times `factors`, which are [images, channels] and must outlive the result.
PixelSource scaled_by_image(PixelSource source, const float* factors);

/// For each image and channel, the sum over the pixels of a source, times `other` if that is defined.
class ImageSums {
 public:
  ImageSums(PixelSource source, at::Tensor other) : source_(std::move(source)), other_(std::move(other)) {}

  /// As a Finish.
  void add(int64_t part, int64_t first_pixel, int64_t pixels);
  /// Float32 [images, channels, 1, 1].
  at::Tensor totals() const;

 private:
  PixelSource source_;
  at::Tensor other_;
  std::array<std::map<int64_t, std::vector<float>>, Partition::kMaxParts> of_parts_;  ///< By image.
};

/// Float32 [images, channels, 1, 1].
at::Tensor channel_means(const PixelSource& source);

/// Turns the gradient of the gate's output into that of its input, in place, and passes it on to `finish`.
void pass_through_gate(const at::Tensor& gradient, const at::Tensor& factors, const at::Tensor& of_means,
                       const Finish& finish);

}  // namespace dtengine::tuned
