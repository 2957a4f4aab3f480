#include <spdlog/spdlog.h>

#include <iostream>

#include "engine/train/benchmark.h"
#include "engine/train/target.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int bench(const BenchArguments& arguments) {
  const Target target = open_target(arguments.target.path, arguments.target.best);
  Json report = {{"ngpus", {1}}, {"bs", Json::array()}, {"metric_keys", {"images_per_second"}}};

  const auto measure = [&](const std::vector<std::string>& overrides) {
    const Experiment experiment(load_config(target.config, overrides, Purpose::kTraining), target.weights);
    const int batch_size = experiment.config().data.batch_size;
    const double speed =
        measure_training(experiment, {.warmup = arguments.warmup, .iterations = arguments.iterations});
    spdlog::info("batch {}: {:.1f} images/s on {}", batch_size, speed, experiment.device().description());
    report["bs"].push_back(batch_size);
    report["metrics"]["1"][std::to_string(batch_size)]["images_per_second"] = speed;
  };
  if (arguments.batch_sizes.empty()) measure(arguments.target.overrides);
  for (const int batch_size : arguments.batch_sizes) {
    std::vector<std::string> overrides = arguments.target.overrides;
    overrides.push_back(concat("data.batch_size=", batch_size));
    measure(overrides);
  }
  std::cout << json_text(report, 2) << '\n';
  return 0;
}

}  // namespace dtengine::cli
