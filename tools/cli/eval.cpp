#include <spdlog/spdlog.h>

#include <iostream>

#include "engine/train/experiment.h"
#include "engine/train/target.h"
#include "engine/util/files.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

namespace {

int evaluate(const Job& job, const LoadedConfig& config, const std::optional<TrainedWeights>& weights,
             bool as_json) {
  const Experiment experiment(job, config, weights);
  if (weights) {
    spdlog::info("evaluating the weights of step {}", weights->step);
  } else if (experiment.config().network.weights.empty()) {
    spdlog::warn(
        "the config has no 'weights', so the model is untrained; to score a run, give its folder, such as {}",
        display_path(experiment.config().output_dir));
  }

  const Evaluation evaluation = experiment.evaluate().value_or(Evaluation());
  if (!job.is_root()) return 0;
  if (as_json) {
    std::cout << json_text({{"samples", evaluation.samples}, {"metrics", evaluation.scores}}) << '\n';
  } else {
    std::cout << evaluation.samples << " samples:  " << scores_text(evaluation.scores, experiment.scores())
              << '\n';
  }
  return 0;
}

}  // namespace

int eval(const EvalArguments& arguments) {
  const Target target = open_target(arguments.target.path, arguments.target.best);
  const LoadedConfig config = load_config(target.config, arguments.target.overrides, Purpose::kEvaluation);
  return Job::run(config.distribution(),
                  [&](const Job& job) { return evaluate(job, config, target.weights, arguments.json); });
}

}  // namespace dtengine::cli
