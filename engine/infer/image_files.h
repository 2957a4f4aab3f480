// Answers for image files, as `dtengine predict` gives them.
#pragma once

#include <functional>

#include "dtengine/task.h"
#include "engine/experiment/target.h"
#include "engine/infer/predicted_labels.h"
#include "engine/infer/required_weights.h"

namespace dtengine {

struct PredictionPlan {
  std::vector<std::string> words;  ///< Images, folders of them, and overrides.
  RequiredWeights required_weights = RequiredWeights::kAll;
  AnswerOptions options;
  std::vector<AnswerFlag> given_flags;  ///< The options that the user has set.
  /// Folders that get a file for each image, unless they are empty.
  fs::path drawings;
  fs::path class_maps;
  fs::path embeddings;  ///< A file with a row for each image that is shown, unless it is empty.
  LabelRequest labels;
  std::vector<int> input_sides;  ///< From the flag `--size`: {side}, {height, width} or none.
};

struct AnswerPrinter {
  /// Gets the CSV columns that the task declares, before the first answer.
  std::function<void(const std::vector<std::string>&)> start;
  /// Gets each image with its size, as the model saw it before any transform.
  std::function<void(const fs::path&, Size, const Answer&)> show;
};

/// Logs each image that cannot be read or is too large, and goes on. False if there was one. It stops early
/// at a stop signal that is deferred.
bool predict_files(Target target, const PredictionPlan& plan, const AnswerPrinter& printer);

}  // namespace dtengine
