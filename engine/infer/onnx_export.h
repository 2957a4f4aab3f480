// From a model's `predict` to an ONNX file.
#pragma once

#include "engine/experiment/experiment.h"

namespace dtengine {

struct OnnxOptions {
  std::optional<Size> size;  ///< By default, the model's usual one.
  bool raw_pixels = false;   ///< It takes bytes of [N, H, W, C], and normalises them.
};

/// The bytes of the file, for an experiment in fp32 on the CPU. Throws an InputError that names the operator,
/// if there can be none.
std::string onnx_file(const Experiment& experiment, const OnnxOptions& options,
                      std::map<std::string, std::string> metadata = {});

}  // namespace dtengine
