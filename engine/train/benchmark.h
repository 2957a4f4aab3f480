// Each gives images over wall time, on this rank, and writes nothing.
#pragma once

#include "engine/train/experiment.h"

namespace dtengine {

struct BenchmarkLength {
  int warmup = 10;
  int iterations = 20;
};

/// Whole training steps, waiting for data included.
double measure_training(const Experiment& experiment, const BenchmarkLength& length);
/// The loader alone, up to batches of bytes that are ready to go to the device.
double measure_loading(const Experiment& experiment, const BenchmarkLength& length);
/// Predictions for one batch that is already on the device, with blocks fused if `fuses`.
double measure_inference(const Experiment& experiment, const BenchmarkLength& length, bool fuses);

}  // namespace dtengine
