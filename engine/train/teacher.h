#pragma once

#include "engine/infer/predictor.h"

namespace dtengine {

/// A trained model that sees what its student sees. It is no part of the student, so no weights file holds
/// it.
class Teacher {
 public:
  /// Throws InputError if `target` cannot be used, or does not have the student's classes and task.
  Teacher(const fs::path& target, const Experiment& student);

  /// For the student's images, and with the student's order of classes.
  Predictions predict(const Images& images) const;
  std::string checksum() const;

 private:
  Predictor predictor_;
  /// From the student's normalisation to its own.
  at::Tensor scale_;
  at::Tensor shift_;
  std::optional<Size> own_size_;  ///< If it was trained on another than the student is.
  at::Tensor labels_;             ///< Its own for each of the student's.
};

}  // namespace dtengine
