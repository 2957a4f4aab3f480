#pragma once

#include "engine/onnx/trace.h"

namespace dtengine::to_onnx {

struct Signature {
  std::string input_name;
  Integers sample_sizes;  ///< Of the input, after its batch size.
  at::ScalarType type = at::kFloat;
  bool takes_one_sample = false;              ///< Otherwise the batch size is dynamic.
  std::map<std::string, at::Tensor> weights;  ///< Only for their names.
};

/// Runs `function` on noise several times; first so that every mask selects all. Throws an InputError that
/// names the operator, unless one graph gives all of those runs.
Graph convert(const TensorFunction& function, const Signature& signature);

}  // namespace dtengine::to_onnx
