#pragma once

#include <torch/nn/module.h>

#include <optional>
#include <string>

#include "dtengine/batch.h"

namespace dtengine {

/// The live parameters and buffers, under PyTorch's state_dict names.
NamedTensors weights_of(const torch::nn::Module& model);

/// Copies on the CPU, which further training leaves alone.
NamedTensors snapshot(const NamedTensors& tensors);

struct WeightsMismatch {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  std::vector<std::string> misshapen;

  size_t count() const { return missing.size() + unexpected.size() + misshapen.size(); }
  std::string message() const;
};

WeightsMismatch compare_weights(const torch::nn::Module& model, const NamedTensors& weights);

/// Copies `weights` into the model, converting types. If names or shapes differ, throws an InputError that
/// lists them, and changes nothing.
void load_weights(const torch::nn::Module& model, const NamedTensors& weights);

/// The name of a tensor that holds a NaN or an infinity, if there is one.
std::optional<std::string> first_not_finite(const NamedTensors& tensors);

}  // namespace dtengine
