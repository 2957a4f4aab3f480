#pragma once

#include <optional>

#include "engine/train/checkpointer.h"
#include "engine/train/evaluation_weights.h"
#include "engine/train/run_reporter.h"
#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {

/// The one loop, for every task. Every rank runs it, and takes every decision from the same facts.
class Trainer {
 public:
  /// The time limit counts from the start of `clock`.
  Trainer(const Training& training, const RunFolder& folder, Checkpointer& checkpointer, RunState start,
          const Launch& launch, Stopwatch clock);

  using SaveWatcher = std::function<void(const RunState&)>;

  /// Trains until there is a reason to stop, saves, and returns the reason.
  Status run(SaveWatcher when_saved);

  const RunState& state() const { return state_; }
  /// Of the weights as they are now; empty if those have not been evaluated.
  Scores scores() const { return scored_.step == state_.step ? scored_.metrics : Scores(); }
  /// The one that interrupted the run, on whichever rank it arrived.
  int signal() const { return signal_; }

 private:
  void step();
  void take_reports(bool including_latest);
  /// Unless it has been done, or a signal cuts it short.
  void evaluate_if_due();
  /// Unless it `counts`, it has no bearing on the best or on stopping.
  void evaluate(bool counts);
  /// It also waits for the next batch, so that all ranks learn of bad data before any starts on it.
  std::optional<Status> reason_to_stop();
  void judge_bad_samples();
  /// If `check` throws on any rank, all of them save the run and then throw.
  void save_if_failing(const std::function<void()>& check);
  void save();
  void finish(Status status);

  bool is_due(const Length& period) const { return state_.timeline.is_due(period, state_.step); }
  bool evaluation_is_due() const;

  const Training& training_;
  const Config& config_;
  Checkpointer& checkpointer_;
  RunState state_;
  Stopwatch clock_;
  int64_t last_step_;
  Stepper stepper_;
  EvaluationWeights evaluation_weights_;
  RunReporter reporter_;
  EvaluationResult scored_;
  SaveWatcher when_saved_;
  int signal_ = 0;
};

}  // namespace dtengine
