#pragma once

#include "engine/distributed/launch.h"
#include "engine/eval/mistakes.h"
#include "engine/runlog/attempt_log.h"
#include "engine/runlog/metrics_log.h"
#include "engine/train/run_state.h"
#include "engine/train/stepper.h"

namespace dtengine {

/// What a run shows on the console and writes to its folder for people to look at.
class RunReporter {
 public:
  RunReporter(const Training& training, const RunFolder& folder, const RunState& start, int64_t last_step,
              const Launch& launch, Stopwatch clock);

  /// Adds a step to the figures of speed.
  void step_timed(double seconds_computing, double seconds_waiting);
  void add_seconds(Activity activity, double seconds);
  /// Adds a step to the progress bar.
  void step_reported(const StepReport& report, double rate);
  /// Says nothing in a run without stages.
  void announce_stage(const RunState& state, size_t stage) const;
  /// Writes a line with the means over the state's window, and with the scalars that callbacks have `logged`.
  void log_training(const RunState& state, double rate, const Scores& logged);
  /// Every rank must call this.
  void log_evaluation(const RunState& state, const Evaluation& evaluation, const Mistakes& mistakes,
                      bool is_best, const Scores& logged);
  /// Writes the tables and the mistakes of the latest evaluation, unless that has been done. With
  /// `eval.keep_best`, `log_evaluation` does this only for the best, whose weights the run is going to keep.
  void write_diagnostics();
  /// Adds the bad samples that are new to the state, and to the list in the folder.
  void log_skipped(RunState& state, Split split, const BadSamples& found) const;

  /// Makes sure that the logs are on the disk.
  void sync();

 private:
  struct Speed {
    double images = 0;
    double seconds = 0;
    double seconds_waiting = 0;
  };

  void list_skipped(const RunState& state) const;
  void warn_of_slow_data();

  const Training& training_;
  RunFolder folder_;
  /// Only rank 0 has these two logs.
  std::optional<MetricsLog> metrics_;
  std::optional<AttemptLog> attempts_;
  int64_t last_step_;
  Speed since_last_line_;
  Speed since_start_;
  bool has_warned_of_slow_data_ = false;
  Scores smoothed_;
  double smoothed_seconds_ = 0;
  int64_t steps_timed_ = 0;
  int64_t steps_reported_ = 0;
  std::optional<double> loss_scale_;
  Json unwritten_tables_;
  Json unwritten_mistakes_;
};

}  // namespace dtengine
