// Weights together with whatever their file says about using them.
#pragma once

#include <string>
#include <vector>

#include "dtengine/option_types.h"
#include "engine/checkpoint/safetensors.h"

namespace dtengine {

/// What a model's inputs and outputs mean.
struct ModelCard {
  std::vector<std::string> class_names;
  int channels = 3;
  Size input_size{.height = 224, .width = 224};  ///< A usual one, after the transforms.
  std::vector<SourceId> class_ids;               ///< Of the data at hand. They are not saved.

  /// A model may have more outputs than the data has classes.
  std::string class_name(int64_t label) const {
    return label >= 0 && label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
  }
};

struct SavedWeights {
  NamedTensors tensors;
  /// These four are there only if dtengine wrote the file.
  ModelCard card;
  int64_t step = 0;
  /// The model, its blocks and its preprocessing, as YAML. No paths, so equal runs give equal files.
  std::string config;
  std::vector<std::string> structures;  ///< The model's own, then those of its parts.

  bool is_foreign() const { return config.empty(); }

  TensorFile to_file() const;
  /// Reads a checkpoint too. Throws InputError if it is damaged, or if a later version wrote it.
  static SavedWeights from_file(const TensorFile& file);
};

/// Where a checkpoint has the model's own tensors, and their running average.
inline constexpr const char* kModelPrefix = "model/";
inline constexpr const char* kAveragePrefix = "ema/";

}  // namespace dtengine
