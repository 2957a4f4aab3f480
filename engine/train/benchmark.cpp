#include "engine/train/benchmark.h"

#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {

double measure_training(const Experiment& experiment, const BenchmarkLength& length) {
  Stepper stepper(experiment, {.batches_per_epoch = experiment.order().batches_per_epoch()}, 0);
  for (int i = 0; i < length.warmup; ++i) stepper.step();
  const Stopwatch watch;
  for (int i = 0; i < length.iterations; ++i) stepper.step();
  return static_cast<double>(length.iterations) * experiment.config().data.batch_size / watch.seconds();
}

}  // namespace dtengine
