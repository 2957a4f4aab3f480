#include <spdlog/spdlog.h>

#include <iostream>

#include "engine/train/experiment.h"
#include "engine/train/target.h"
#include "engine/util/files.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int eval(const EvalArguments& arguments) {
  Target target = open_target(arguments.target.path, arguments.target.best);
  const Experiment experiment(
      load_config(std::move(target.config), arguments.target.overrides, Purpose::kEvaluation),
      target.weights);
  if (!target.weights && experiment.config().network.weights.empty()) {
    spdlog::warn(
        "the config has no 'weights', so the model is untrained; to score a run, give its folder, such as {}",
        display_path(experiment.config().output_dir));
  }

  const Evaluation evaluation = experiment.evaluate([] { return false; }).value_or(Evaluation());
  if (arguments.json) {
    std::cout << json_text({{"samples", evaluation.samples}, {"metrics", evaluation.scores}}) << '\n';
  } else {
    std::cout << evaluation.samples << " samples:  " << scores_text(evaluation.scores, experiment.scores())
              << '\n';
  }
  return 0;
}

}  // namespace dtengine::cli
