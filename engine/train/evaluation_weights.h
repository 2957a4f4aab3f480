// The weights that are evaluated and saved for use. They differ from those that training goes on with if
// there is a moving average or precise batch norm.
#pragma once

#include <functional>

#include "engine/train/training.h"

namespace dtengine {

class EvaluationWeights {
 public:
  explicit EvaluationWeights(const Training& training) : training_(training) {}

  /// Runs `action` with them in the model, and then puts the training's own back. `next_batch` is the
  /// position in the data. If `may_stop` and a signal comes while statistics are measured, it does not run.
  /// All ranks must call this.
  void with_weights(int64_t next_batch, bool may_stop, const std::function<void()>& action);

 private:
  bool measure_statistics(int64_t next_batch, bool may_stop);

  const Training& training_;
  /// The last evaluation and the final weights are of the same step, so the measurement is kept.
  std::optional<int64_t> measured_at_;
  NamedTensors measured_buffers_;
};

/// A norm that only adds a bias, as fusion and insertion leave some, would undo the loaded weights once it
/// normalised. This fits those to the first batches, and leaves the model's output as it is. All ranks must
/// call it, before the first step.
void settle_new_norms(const Training& training);

}  // namespace dtengine
