// Answers for image files, as `dtengine predict` gives them.
#pragma once

#include <functional>

#include "dtengine/task.h"
#include "engine/experiment/target.h"

namespace dtengine {

struct PredictionPlan {
  std::vector<std::string> words;  ///< Images, folders of them, and overrides.
  Use use = Use::kResults;
  AnswerOptions options;
  /// Folders that get a file for each image, unless they are empty.
  fs::path drawings;
  fs::path class_maps;
  fs::path embeddings;  ///< A file with a row for each image that is shown, unless it is empty.
};

/// Logs each image that cannot be read, and goes on. False if there was one.
bool predict_files(const Target& target, const PredictionPlan& plan,
                   const std::function<void(const fs::path&, const Answer&)>& show);

}  // namespace dtengine
