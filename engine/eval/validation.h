#pragma once

#include <memory>

#include "engine/eval/evaluator.h"

namespace dtengine {

/// How many samples set-up tries.
inline constexpr int64_t kTrialSamples = 8;

/// An experiment's validation data with its metrics.
class Validation {
 public:
  /// Null if the config evaluates nothing, or if that cannot be told. What is wrong goes to its problems, and
  /// only then may `data` be null.
  static std::unique_ptr<Validation> prepare(LoadedConfig& loaded, const Experiment& experiment,
                                             const SampleSource* data);
  Validation(const Experiment& experiment, const SampleSource* data);

  const SampleSource& data() const { return *data_; }
  const std::vector<Score>& scores() const { return evaluator_.scores(); }
  int64_t batch_size() const;

  /// What would otherwise only show at the first evaluation, hours later, shows on a few samples now.
  void try_out(LoadedConfig& loaded) const;
  /// The first few samples, on this rank alone.
  Evaluation run_trial(const PredictionWatcher& watcher = {}) const;
  /// Nothing if a stop signal comes meanwhile. Every rank must call this.
  std::optional<Evaluation> run(const PredictionWatcher& watcher = {}) const;

 private:
  const Experiment& experiment_;
  const SampleSource* data_;
  Evaluator evaluator_;
};

/// Whether the config asks for validation, rightly or not.
bool names_validation_data(const LoadedConfig& loaded);

}  // namespace dtengine
