#pragma once

#include "dtengine/batch.h"
#include "engine/data/options.h"
#include "engine/device/device.h"

namespace dtengine {

/// Turns a loaded batch into a model's input. Pixels cross to the device as bytes, a quarter of the traffic.
class Normalizer {
 public:
  /// Throws InputError if the options do not fit the number of channels.
  Normalizer(const NormalizeOptions& options, int channels, const Device& device);

  Batch operator()(Batch batch) const;
  /// From bytes of [N, H, W, C] to [N, C, H, W], in the plain operators that an export wants.
  at::Tensor apply_to(const at::Tensor& bytes) const;

 private:
  const Device& device_;
  at::Tensor scale_;
  at::Tensor shift_;
};

}  // namespace dtengine
