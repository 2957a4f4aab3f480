#include "engine/bench/session.h"
#include "engine/runlog/console.h"
#include "engine/util/exit_status.h"
#include "tools/cli/commands.h"

namespace dtengine::cli {

int bench(const BenchArguments& arguments) {
  const Target target = open_target(arguments.target.path, arguments.target.best);
  const LoadedConfig config = load_config(target.config, arguments.target.overrides, Purpose::kTraining);
  return Job::run(config.distribution(), [&](const Job& job) {
    const BenchOutcome outcome =
        run_benchmarks(job, target, arguments, config.config, arguments.target.overrides);
    if (job.is_root()) print(concat(json_text(outcome.results, 2), '\n'));
    return outcome.meets_baseline ? 0 : kExitFailed;
  });
}

}  // namespace dtengine::cli
