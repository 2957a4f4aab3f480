#include <spdlog/spdlog.h>

#include <iostream>

#include "engine/train/benchmark.h"
#include "engine/train/target.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

namespace {

int measure_all(const Job& job, const Target& target, const BenchArguments& arguments) {
  Json report = {{"ngpus", {job.size()}}, {"bs", Json::array()}, {"metric_keys", {"images_per_second"}}};
  const auto measure = [&](const std::vector<std::string>& overrides) {
    const Experiment experiment(job, load_config(target.config, overrides, Purpose::kTraining),
                                target.weights);
    const int per_rank = experiment.config().data.batch_size / job.size();
    const BenchmarkLength length{.warmup = arguments.warmup, .iterations = arguments.iterations};
    const double speed = arguments.mode == "train" ? measure_training(experiment, length)
                         : arguments.mode == "data"
                             ? measure_loading(experiment, length)
                             : measure_inference(experiment, length, !arguments.no_fuse);
    spdlog::info("{} x batch {}: {:.1f} images/s on {}", job.size(), per_rank, speed,
                 experiment.device().description());
    report["bs"].push_back(per_rank);
    report["metrics"][std::to_string(job.size())][std::to_string(per_rank)]["images_per_second"] = speed;
  };
  if (arguments.batch_sizes.empty()) measure(arguments.target.overrides);
  for (const int per_rank : arguments.batch_sizes) {
    std::vector<std::string> overrides = arguments.target.overrides;
    overrides.push_back(concat("data.batch_size=", int64_t{per_rank} * job.size()));
    measure(overrides);
  }
  if (job.is_root()) std::cout << json_text(report, 2) << '\n';
  return 0;
}

}  // namespace

int bench(const BenchArguments& arguments) {
  const Target target = open_target(arguments.target.path, arguments.target.best);
  const LoadedConfig config = load_config(target.config, arguments.target.overrides, Purpose::kTraining);
  return Job::run(config.distribution(), [&](const Job& job) { return measure_all(job, target, arguments); });
}

}  // namespace dtengine::cli
