#pragma once

#include <cmath>
#include <cstdint>

#include "dtengine/length.h"

namespace dtengine {

/// Relates steps to epochs. A position counts batches from the start of the first epoch.
///
/// Position and step are the same, until a run resumes with another batch size or data set. Steps then go
/// on counting while the position is rescaled, so that the run stays at the same point of its epoch.
struct Timeline {
  int64_t batches_per_epoch = 1;
  int64_t shift = 0;

  /// After `step` steps.
  int64_t position(int64_t step) const { return step + shift; }
  double epoch(int64_t step) const {
    return static_cast<double>(position(step)) / static_cast<double>(batches_per_epoch);
  }

  /// The step at which the run has lasted `length`.
  int64_t step_at(const Length& length) const {
    return length.in_steps(batches_per_epoch) - (length.unit == Length::Unit::kEpochs ? shift : 0);
  }

  /// Whether `step` completes a multiple of `period`. Rounding does not build up: half epochs meet whole
  /// ones.
  bool is_due(const Length& period, int64_t step) const {
    if (period.unit == Length::Unit::kSteps) return step % period.in_steps(batches_per_epoch) == 0;
    const auto periods = [&](int64_t after) {
      return std::floor((static_cast<double>(position(after)) + 0.5) /
                        static_cast<double>(batches_per_epoch) / period.amount);
    };
    return periods(step) > periods(step - 1);
  }

  /// The timeline that goes on from `step` of this one with epochs of another length.
  Timeline rescaled(int64_t step, int64_t new_batches_per_epoch) const {
    return {.batches_per_epoch = new_batches_per_epoch,
            .shift = (position(step) * new_batches_per_epoch / batches_per_epoch) - step};
  }
};

}  // namespace dtengine
