#pragma once

#include "dtengine/layers/channels.h"

namespace dtengine::tuned {

/// That of dtengine/layers/channels.h, for maps that suit the tuned kernels.
at::Tensor gated_sum(at::TensorList maps, int64_t width, const GateFunction& gate, const Epilogue& epilogue);

}  // namespace dtengine::tuned
