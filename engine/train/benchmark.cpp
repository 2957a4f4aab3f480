#include "engine/train/benchmark.h"

#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {

double measure_training(const Experiment& experiment, const BenchmarkLength& length) {
  Stepper stepper(experiment, {.batches_per_epoch = experiment.order().batches_per_epoch()}, 0);
  const auto take_steps = [&](int count) {
    for (int i = 1; i <= count; ++i) {
      stepper.step();
      stepper.take_reports(/*including_latest=*/i == count);  // The last waits for the device.
    }
  };
  take_steps(length.warmup);
  const Stopwatch watch;
  take_steps(length.iterations);
  return static_cast<double>(length.iterations) * experiment.config().data.batch_size / watch.seconds();
}

}  // namespace dtengine
