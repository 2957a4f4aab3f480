#include "engine/train/run.h"

#include <spdlog/spdlog.h>

#include "engine/report/console.h"
#include "engine/train/trainer.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

/// How the run ended, if it has nothing left to do and its files are all there.
std::optional<Status> earlier_ending(const RunFolder& folder, const RunState& state) {
  if (!fs::exists(folder.result()) || !fs::exists(folder.final_weights())) return std::nullopt;
  Json result = Json::parse(read_text(folder.result()), nullptr, /*allow_exceptions=*/false);
  if (!result.is_object() || result["step"] != state.step) return std::nullopt;
  for (const Status status : {Status::kCompleted, Status::kTargetReached, Status::kNoImprovement}) {
    if (result["status"] == status_name(status)) return status;
  }
  return std::nullopt;
}

void announce(const Experiment& experiment, Status status, const RunState& state, const Scores& scores) {
  const bool has_scores = status != Status::kInterrupted && !scores.empty();
  spdlog::info("{} at step {}, epoch {:.2f}{}", status_name(status), state.step, state.epoch(),
               has_scores ? ":  " + scores_text(scores, experiment.scores()) : "");
  if (is_finished(status)) {
    spdlog::info("the weights are in {}",
                 display_path(RunFolder(experiment.config().output_dir).final_weights()));
  } else {
    spdlog::info("the run is saved; the same command goes on with it");
  }
}

void record_failure(const RunFolder& folder, const Trainer& trainer, const std::string& message) {
  Json result = result_json(Status::kFailed, trainer.state(), trainer.scores());
  result["error"] = message;
  try {
    write_atomically(folder.result(), json_text(result, 2) + "\n");
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());  // The failure itself matters more.
  }
}

}  // namespace

int run_training(LoadedConfig config, const RunFlags& flags) {
  const Stopwatch clock;
  const Experiment experiment(std::move(config));
  const RunFolder folder(experiment.config().output_dir);
  const File lock = folder.claim(flags.restart);

  Checkpointer checkpointer(experiment, folder);
  const auto [start, changed] = checkpointer.restore(flags.allow_changes);
  if (const auto status = earlier_ending(folder, start); status && !changed) {
    spdlog::info("the run in {} has already finished; --restart trains again", display_path(folder.path()));
    announce(experiment, *status, start, start.standing.last.value_or(Milestone()).metrics);
    return 0;
  }

  defer_stop_signals();
  copy_log_to(folder.log());
  checkpointer.rewind_folder(start);
  Trainer trainer(experiment, folder, checkpointer, start, clock);
  try {
    const Status status = trainer.run();
    write_atomically(folder.result(),
                     json_text(result_json(status, trainer.state(), trainer.scores()), 2) + "\n");
    announce(experiment, status, trainer.state(), trainer.scores());
    return status == Status::kInterrupted ? 128 + stop_signal() : 0;
  } catch (...) {
    hide_progress();
    const std::string message = current_exception_message();
    record_failure(folder, trainer, message);
    if (trainer.state().step == start.step) throw;
    throw Error(message);
  }
}

}  // namespace dtengine
