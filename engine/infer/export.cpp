#include "engine/infer/export.h"

#include <spdlog/spdlog.h>

#include "dtengine/layers/conv_layer.h"
#include "engine/experiment/output_guard.h"
#include "engine/infer/predictor.h"
#include "engine/model/weights_source.h"

namespace dtengine {
namespace {

void export_weights(const Target& target, const ExportPlan& plan) {
  Predictor predictor(target, plan.overrides, plan.use);
  guard_inputs(target, predictor.config()).require_free(plan.out, OutputGuard::Kind::kWeights);
  auto sites = conv_layers(*predictor.model().object());
  std::erase_if(sites, [](const auto& site) { return site.second->shape().bias; });
  if (plan.fuses) predictor.fuse();
  std::vector<std::string> gained;
  for (const auto& [name, layer] : sites) {
    if (layer->shape().bias) gained.push_back(name);
  }
  if (!gained.empty()) {
    spdlog::info(
        "{} convolutions had neither a norm nor a bias, and now have a bias, which the model in another "
        "framework will need too: {}",
        gained.size(), join(gained, 3));
  }
  write_weights_file(plan.out, predictor.weights());
}

void export_onnx(const Target& target, const ExportPlan& plan) {
  std::vector<std::string> overrides = plan.overrides;
  overrides.insert(overrides.end(), {"device=cpu", "precision=fp32"});
  Predictor predictor(target, overrides, plan.use);
  guard_inputs(target, predictor.config()).require_free(plan.out, OutputGuard::Kind::kOnnx);
  if (plan.fuses) predictor.fuse();
  SavedWeights described = predictor.weights();
  described.tensors.clear();
  described.card.input_size = plan.onnx.size.value_or(described.card.input_size);
  std::map<std::string, std::string> metadata = described.to_file().metadata;
  for (const char* key : {"format", "weights_version", "structures"}) metadata.erase(key);
  const std::string bytes = onnx_file(predictor, plan.onnx, std::move(metadata));
  make_folder(fs::absolute(plan.out).parent_path());
  write_atomically(plan.out, bytes);
}

}  // namespace

void export_model(const Target& target, const ExportPlan& plan) {
  const std::string ending = lower_case(plan.out.extension().string());
  if (ending == ".onnx") return export_onnx(target, plan);
  if (ending != ".safetensors" && ending != ".pt" && ending != ".pth")
    throw InputError("cannot tell the format for " + display_path(plan.out) +
                     "; end the name with .safetensors, .pt or .onnx");
  if (plan.onnx.size || plan.onnx.raw_pixels)
    throw InputError("--size and --raw-pixels are for ONNX; end --out with .onnx, or remove them");
  export_weights(target, plan);
}

}  // namespace dtengine
