#pragma once

#include "engine/train/experiment.h"

namespace dtengine {

/// Takes optimizer steps: load, forward and backward for each piece of the batch, then update.
class Stepper {
 public:
  /// The first step taken will be the one after `steps_done`.
  Stepper(const Experiment& experiment, const Timeline& timeline, int64_t steps_done);

  bool has_stepped() const { return step_ > first_step_; }
  double rate(int64_t step) const { return schedule_.rate(step); }

  /// Returns `loss`, and each named loss and statistic, as means over the batch. If the loss is not
  /// finite, throws an Error that names the step and its samples.
  Scores step();

 private:
  /// Adds this piece's share to the gradients and to `totals`.
  void accumulate(const Batch& piece, NamedTensors& totals) const;
  [[noreturn]] void report_not_finite(const Scores& values) const;

  const Experiment& experiment_;
  Timeline timeline_;
  Schedule schedule_;
  Feed feed_;
  Loader loader_;
  int64_t first_step_;
  int64_t step_;
};

}  // namespace dtengine
