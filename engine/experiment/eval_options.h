#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dtengine/component.h"
#include "dtengine/metric.h"

namespace dtengine {

struct EvalOptions {
  Length every = Length::epochs(1);
  std::optional<int> batch_size;
  std::vector<Component<Metric>> metrics;
  std::optional<std::string> monitor;
  Scores stop_at;
  std::optional<int> patience;
  double min_delta = 0;
  std::optional<int> precise_bn;

  void declare(Schema& schema) {
    schema.add("every", every, "how often to evaluate, besides at the end").above(0).operational();
    schema.add("batch_size", batch_size, "images at a time on each rank; by default, as in training")
        .at_least(1)
        .operational();
    schema.add("metrics", metrics, "by default, the model's usual one");
    schema
        .add("precise_bn", precise_bn,
             "first measure the batch norms' statistics on this many training batches")
        .at_least(1);
    schema.add("monitor", monitor, "the score that decides which weights are best; by default, the first");
    schema.add("stop_at", stop_at, "targets; the run ends when all are met");
    schema
        .add("patience", patience,
             "early stopping: end the run after this many evaluations without improvement")
        .at_least(1);
    schema.add("min_delta", min_delta, "the least gain that early stopping counts as an improvement")
        .at_least(0);
  }
};

}  // namespace dtengine
