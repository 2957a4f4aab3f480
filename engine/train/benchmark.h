#pragma once

#include "engine/train/experiment.h"

namespace dtengine {

struct BenchmarkLength {
  int warmup = 10;
  int iterations = 20;
};

/// Images over the wall time of whole training steps, waiting for data included. Writes nothing.
double measure_training(const Experiment& experiment, const BenchmarkLength& length);

}  // namespace dtengine
