#pragma once

#include "engine/eval/validation.h"
#include "engine/experiment/target.h"

namespace dtengine {

/// A target with its blocks fused and its validation data, for `dtengine eval`. All ranks do each step
/// together.
class Scoring : public Experiment {
 public:
  Scoring(const Job& job, LoadedConfig config, const Target& target);

  const std::vector<Score>& scores() const { return validation_->scores(); }
  /// It also writes the `predictions`, unless that path is empty.
  Evaluation run(const fs::path& predictions) const;

 private:
  const Target& target_;
  std::unique_ptr<Validation> validation_;
};

}  // namespace dtengine
