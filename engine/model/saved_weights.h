// Weights together with whatever their file says about using them.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "dtengine/model.h"
#include "engine/checkpoint/safetensors.h"

namespace dtengine {

inline int longer_side(Size size) {
  return std::max(size.height, size.width);
}

/// How much of an image a model saw at once in training, in the stored image's pixels.
struct TrainingScale {
  Size image;  ///< A usual training image.
  Size tile;   ///< The crops that were taken from it, or else all of it.

  bool is_of_crops() const { return tile != image; }
};

/// What a model's inputs and outputs mean.
struct ModelMetadata {
  std::vector<std::string> class_names;
  int channels = 3;
  Size input_size{.height = 224, .width = 224};  ///< A usual one, after the transforms.
  /// The next two are of the data at hand, and are not saved.
  std::vector<SourceId> class_ids;
  bool classes_are_given = false;
  std::optional<double> best_threshold;  ///< From the evaluation of these very weights, if it gave one.
  std::vector<double> class_thresholds;  ///< The same for each class of a multi-label model, or empty.
  /// Only for annotations that have places in the image, and not in weights of 0.2 or from elsewhere.
  std::optional<TrainingScale> scale;

  std::string class_name(int64_t label) const { return class_name_of(label, class_names); }
};

struct SavedWeights {
  NamedTensors tensors;
  ModelMetadata metadata;  ///< Of foreign weights, at most the class names.
  /// Keys of a config's `data`, as far as the weights state them.
  Value preprocessing;
  Value task;  ///< Null if the weights do not state it, as those of 0.1 do not.
  /// For weights from the Hub: the kind of problem that chooses their task, or empty if the usual task suits
  /// them.
  std::string problem_type;
  /// Of foreign weights.
  WeightsOrigin origin;
  /// By a config's key, why the Hub's files cannot give its value. The config must then give it.
  std::map<std::string, std::string> unsupported;
  std::string entry;  ///< The checkpoint's key that the tensors were under.

  /// These three are there only if dtengine wrote the file.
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
/// With precise BN, those that were last evaluated, whose statistics were measured; and the metadata with
/// their step.
inline constexpr const char* kScoredPrefix = "scored/";
inline constexpr const char* kScoredStepKey = "scored_step";

}  // namespace dtengine
