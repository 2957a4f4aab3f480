// Questions that the tuned layers ask about their arguments.
#pragma once

#include "dtengine/layers/conv.h"

namespace dtengine {

inline bool is_cpu_float(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat;
}

/// Undefined stays undefined.
inline at::Tensor channels_last(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.contiguous(at::MemoryFormat::ChannelsLast) : tensor;
}

inline bool both_are(const Extent& extent, int64_t value) {
  return extent->at(0) == value && extent->at(1) == value;
}

}  // namespace dtengine
