#include "engine/model/weights.h"

#include <cmath>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

NamedTensors weights_of(const torch::nn::Module& model) {
  NamedTensors weights;
  for (const auto& tensors : {model.named_parameters(), model.named_buffers()}) {
    for (const auto& item : tensors) {
      if (item.value().defined()) weights[item.key()] = item.value();
    }
  }
  return weights;
}

NamedTensors snapshot(const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) {
    copies[name] =
        tensor.detach().to(at::kCPU, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
  }
  return copies;
}

std::string WeightsMismatch::message() const {
  std::string text = "the weights do not fit the model; check its name and options";
  if (!missing.empty()) text += "\n  missing from the weights: " + join(missing, 8);
  if (!unexpected.empty()) text += "\n  not in the model: " + join(unexpected, 8);
  if (!misshapen.empty()) text += "\n  of another shape: " + join(misshapen, 8);
  return text;
}

WeightsMismatch compare_weights(const torch::nn::Module& model, const NamedTensors& weights) {
  const NamedTensors own = weights_of(model);
  WeightsMismatch mismatch;
  for (const auto& [name, tensor] : own) {
    const auto given = weights.find(name);
    if (given == weights.end()) {
      if (!name.ends_with("num_batches_tracked"))
        mismatch.missing.push_back(name);  // Older files lack the counter.
    } else if (given->second.sizes() != tensor.sizes()) {
      mismatch.misshapen.push_back(concat(name, " ", given->second.sizes(), " for ", tensor.sizes()));
    }
  }
  for (const auto& [name, tensor] : weights) {
    if (!own.contains(name)) mismatch.unexpected.push_back(name);
  }
  return mismatch;
}

void load_weights(const torch::nn::Module& model, const NamedTensors& weights) {
  if (const WeightsMismatch mismatch = compare_weights(model, weights); mismatch.count() > 0)
    throw InputError(mismatch.message());
  const at::NoGradGuard no_grad;
  const NamedTensors own = weights_of(model);
  for (const auto& [name, tensor] : weights) own.at(name).copy_(tensor);
}

std::optional<std::string> first_not_finite(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    // A finite sum proves it in one pass, but finite values may have a sum that overflows.
    if (!tensor.is_floating_point() || std::isfinite(tensor.sum().item<double>())) continue;
    if (!tensor.isfinite().all().item<bool>()) return name;
  }
  return std::nullopt;
}

}  // namespace dtengine
