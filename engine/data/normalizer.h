#pragma once

#include "dtengine/batch.h"
#include "engine/data/options.h"

namespace dtengine {

/// Turns a loaded batch into a model's input. Pixels cross to the device as bytes, a quarter of the traffic.
class Normalizer {
 public:
  /// Throws InputError if the options do not fit the number of channels.
  Normalizer(const NormalizeOptions& options, int channels, at::Device device, at::MemoryFormat layout);

  Batch operator()(Batch batch) const;

 private:
  at::Tensor scale_;
  at::Tensor shift_;
  at::MemoryFormat layout_;
};

}  // namespace dtengine
