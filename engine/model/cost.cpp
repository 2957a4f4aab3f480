#include "engine/model/cost.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <set>

#include "dtengine/layers/norm.h"
#include "dtengine/tuning.h"

namespace dtengine {
namespace {

struct Tally {
  std::vector<LayerCost> layers;
  std::map<const void*, size_t> layer_of_tensor;  ///< By its data, which a transposed view shares.
};

thread_local Tally* current_tally = nullptr;  // ATen's observers are plain functions.

Tally list_layers(const torch::nn::Module& model) {
  Tally tally;
  const auto add = [&](const std::string& name, const torch::nn::Module& module) {
    const auto* norm = module.as<BatchNorm>();
    if (norm != nullptr && norm->is_frozen()) return;
    LayerCost layer{.name = name};
    for (const at::Tensor& parameter : module.parameters(/*recurse=*/false)) {
      if (tally.layer_of_tensor.emplace(parameter.const_data_ptr(), tally.layers.size()).second)
        layer.parameters += parameter.numel();
    }
    if (layer.parameters > 0) tally.layers.push_back(layer);
  };
  add("(the model's own)", model);
  for (const auto& item : model.named_modules("", /*include_self=*/false)) add(item.key(), *item.value());
  return tally;
}

struct Operands : at::ObserverContext {
  const void* weight = nullptr;
  int64_t terms = 0;                 ///< In each sum.
  std::optional<int64_t> positions;  ///< How many sums there are, if the output does not say.
};

std::unique_ptr<at::ObserverContext> note_operands(const at::RecordFunction& call) {
  const std::string_view name = call.name();
  if (name.starts_with("aten::_scaled_dot_product_") && !name.ends_with("_math")) {
    // Each query is multiplied with all keys, and then with all values.
    auto operands = std::make_unique<Operands>();
    operands->terms = 2 * call.inputs()[1].toTensor().size(-2);
    return operands;
  }
  const bool is_product = name == "aten::addmm" || name == "aten::mm" || name == "aten::bmm";
  if (name != "aten::convolution" && !is_product) return nullptr;
  const auto inputs = call.inputs();
  const at::Tensor& weight = inputs[name == "aten::addmm" ? 2 : 1].toTensor();
  auto operands = std::make_unique<Operands>();
  operands->weight = weight.const_data_ptr();
  operands->terms = is_product ? weight.size(-2) : weight.numel() / weight.size(0);
  const bool is_transposed = !is_product && inputs[6].toBool();
  if (is_transposed) operands->positions = inputs[0].toTensor().numel();
  return operands;
}

void count(const at::RecordFunction& call, at::ObserverContext* context) {
  const auto* operands = static_cast<Operands*>(context);
  if (operands == nullptr || call.outputs().empty()) return;
  const at::Tensor& output = call.outputs().front().toTensor();
  Tally& tally = *current_tally;
  const auto found = tally.layer_of_tensor.find(operands->weight);
  LayerCost& layer = found != tally.layer_of_tensor.end() ? tally.layers[found->second] : tally.layers.back();
  layer.macs += operands->positions.value_or(output.numel()) * operands->terms;
  if (found != tally.layer_of_tensor.end()) layer.output = output.sizes().vec();
}

}  // namespace

int64_t count_parameters(const torch::nn::Module& model) {
  int64_t total = 0;
  for (const LayerCost& layer : list_layers(model).layers) total += layer.parameters;
  return total;
}

ModelCost measure_cost(const torch::nn::Module& model, const std::function<void()>& run_model) {
  Tally tally = list_layers(model);
  tally.layers.push_back({.name = "(other products)"});
  {
    const bool was_tuned = tuned_kernels_enabled();
    enable_tuned_kernels(false);  // They do not go through ATen.
    current_tally = &tally;
    const at::CallbackHandle observer = at::addThreadLocalCallback(
        at::RecordFunctionCallback(&note_operands, &count).needsInputs(true).needsOutputs(true));
    const auto undo = c10::make_scope_exit([&] {
      at::removeCallback(observer);
      enable_tuned_kernels(was_tuned);
    });
    run_model();
  }
  if (tally.layers.back().macs == 0) tally.layers.pop_back();

  ModelCost cost{.layers = std::move(tally.layers)};
  for (const LayerCost& layer : cost.layers) {
    cost.parameters += layer.parameters;
    cost.macs += layer.macs;
  }
  return cost;
}

}  // namespace dtengine
