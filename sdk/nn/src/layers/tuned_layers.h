#pragma once

#include <algorithm>
#include <vector>

#include "tuned/fused_layer.h"

namespace dtengine {

/// ConvLayers as the tuned kernels take them in a chain.
class TunedLayers {
 public:
  /// Whether each is a convolution, with a batch norm or no norm.
  static bool suit(std::span<const std::shared_ptr<ConvLayer>> layers);

  explicit TunedLayers(std::span<const std::shared_ptr<ConvLayer>> layers);
  TunedLayers(const TunedLayers&) = delete;
  TunedLayers& operator=(const TunedLayers&) = delete;

  std::span<const tuned::Layer> all() const { return layers_; }

 private:
  std::vector<tuned::Branch> branches_;
  std::vector<tuned::Layer> layers_;
};

}  // namespace dtengine
