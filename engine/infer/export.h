// What `dtengine export` does.
#pragma once

#include "engine/experiment/target.h"
#include "engine/infer/onnx_export.h"

namespace dtengine {

struct ExportPlan {
  std::vector<std::string> overrides;
  Use use = Use::kResults;
  fs::path out;  ///< Its ending gives the format.
  bool fuses = true;
  OnnxOptions onnx;
};

void export_model(const Target& target, const ExportPlan& plan);

}  // namespace dtengine
