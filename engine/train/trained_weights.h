// Weights together with what it takes to use them.
#pragma once

#include <string>
#include <vector>

#include "dtengine/value.h"
#include "engine/checkpoint/safetensors.h"

namespace dtengine {

/// What a model's inputs and outputs mean.
struct ModelCard {
  std::vector<std::string> class_names;
  int channels = 3;
};

struct TrainedWeights {
  NamedTensors tensors;
  ModelCard card;
  int64_t step = 0;
  /// The model, its blocks and its preprocessing, as YAML. No paths, so equal runs give equal files.
  std::string config;

  TensorFile to_file() const;
  /// Reads a checkpoint too. Throws InputError if dtengine did not write the file, or a later version did.
  static TrainedWeights from_file(const TensorFile& file);
};

/// The part of a resolved config that TrainedWeights carries.
std::string inference_config(const Value& resolved);

/// Where a checkpoint has the model's own tensors.
inline constexpr const char* kModelPrefix = "model/";

}  // namespace dtengine
