#pragma once

#include "engine/report/metrics_log.h"
#include "engine/report/run_folder.h"
#include "engine/train/experiment.h"
#include "engine/train/run_state.h"

namespace dtengine {

/// What a run shows on the console and writes to metrics.jsonl.
class RunReporter {
 public:
  RunReporter(const Experiment& experiment, const RunFolder& folder, const RunState& start,
              int64_t last_step);

  /// After every step, for the progress bar and the speed.
  void step_taken(const RunState& state, const Scores& values, double rate, double seconds);
  /// The means over the state's window.
  void log_training(const RunState& state, double rate);
  void log_evaluation(const RunState& state, const Evaluation& evaluation, bool is_best) const;

  void sync() const { metrics_.sync(); }

 private:
  struct Speed {
    double images = 0;
    double seconds = 0;
  };

  const Experiment& experiment_;
  MetricsLog metrics_;
  int64_t last_step_;
  Speed since_last_line_;
  Scores smoothed_;
  double smoothed_seconds_ = 0;
  int64_t steps_seen_ = 0;
};

}  // namespace dtengine
