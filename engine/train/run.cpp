#include "engine/train/run.h"

#include <spdlog/spdlog.h>

#include "engine/page/page.h"
#include "engine/profile/summary.h"
#include "engine/report/console.h"
#include "engine/train/trainer.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

/// How the run ended, if it has nothing left to do and its files are all there.
std::optional<Status> earlier_ending(const RunFolder& folder, const RunState& state) {
  Json result = read_json_if_whole(folder.result());
  if (!fs::exists(folder.final_weights()) || !result.is_object() || result["step"] != state.step)
    return std::nullopt;
  for (const Status status : kFinishedStatuses) {
    if (result["status"] == status_name(status)) return status;
  }
  return std::nullopt;
}

void announce(const Experiment& experiment, Status status, const RunState& state, const Scores& scores) {
  const bool has_scores = status != Status::kInterrupted && !scores.empty();
  spdlog::info("{} at step {}, epoch {:.2f}{}", status_name(status), state.step, state.epoch(),
               has_scores ? ":  " + scores_text(scores, experiment.scores()) : "");
  if (is_finished(status)) {
    const RunFolder folder(experiment.config().output_dir);
    spdlog::info("the weights are in {}", display_path(folder.final_weights()));
    if (fs::exists(folder.report())) spdlog::info("the report is in {}", display_path(folder.report()));
  } else {
    spdlog::info("the run is saved; the same command goes on with it");
  }
}

/// The run's outcome does not hang on it.
void try_to_write_report(const RunFolder& folder) {
  try {
    write_page({folder}, folder.report());
  } catch (const Error& error) {
    spdlog::warn("{}; `dtengine report {}` tries again", error.what(), display_path(folder.path()));
  }
}

void write_result(const RunFolder& folder, const Json& result) {
  write_atomically(folder.result(), json_text(result, 2) + "\n");
  try_to_write_report(folder);
}

void record_failure(const RunFolder& folder, const Trainer& trainer, const std::string& message) {
  Json result = result_json(Status::kFailed, trainer.state(), trainer.scores());
  result["error"] = message;
  try {
    write_result(folder, result);
  } catch (const Error& error) {
    spdlog::warn("{}", error.what());  // The failure itself matters more.
  }
}

/// Rank 0's answer, so that no rank leaves while the others start.
bool agree_to_leave(const Job& job, bool own_answer) {
  return job.host().exchange(own_answer ? "yes" : "no", "whether the run has finished").front() == "yes";
}

}  // namespace

int run_training(const Job& job, LoadedConfig config, const RunFlags& flags) {
  const Stopwatch clock;
  const Experiment experiment(job, std::move(config));
  const RunFolder folder(experiment.config().output_dir);

  // A launcher that restarts a failed job repeats the flags, and must not throw its progress away.
  const bool restart = flags.restart && earlier_attempts(environment_variables()) == 0;
  std::optional<File> lock;
  job.together("claim of the folder", [&] {
    if (job.is_root()) lock = folder.claim(restart);
  });
  Checkpointer checkpointer(experiment, folder);
  Checkpointer::Start start;
  job.together("resume", [&] { start = checkpointer.restore(flags.allow_changes); });
  job.require_same(
      {{"checkpoint", start.identity}}, "the ranks do not see the same checkpoint",
      "Put output_dir on a file system that every machine shares, or copy rank 0's folder to the others.");

  const std::optional<Status> ending =
      job.is_root() && !start.changed ? earlier_ending(folder, start.state) : std::nullopt;
  if (agree_to_leave(job, ending.has_value())) {
    spdlog::info("the run in {} has already finished; --restart trains again", display_path(folder.path()));
    if (ending && !fs::exists(folder.report())) try_to_write_report(folder);
    if (ending)
      announce(experiment, *ending, start.state, start.state.standing.last.value_or(Milestone()).metrics);
    return 0;
  }

  defer_stop_signals();
  if (job.is_root()) copy_log_to(folder.log());
  checkpointer.rewind_folder(start.state);
  Trainer trainer(experiment, folder, checkpointer, start.state, clock);
  std::optional<Profiler> profiler;
  if (flags.profile && job.is_root())
    profiler.emplace(*experiment.model().object(), [&] { experiment.device().wait(); });
  try {
    const Status status = trainer.run();
    if (profiler) report_profile(profiler->profile(trainer.state().step - start.state.step), folder.trace());
    if (job.is_root()) write_result(folder, result_json(status, trainer.state(), trainer.scores()));
    announce(experiment, status, trainer.state(), trainer.scores());
    return status == Status::kInterrupted ? 128 + trainer.signal() : 0;
  } catch (...) {
    hide_progress();
    if (job.is_root()) record_failure(folder, trainer, job.explain_current_exception());
    if (trainer.state().step == start.state.step) throw;
    throw Error(current_exception_message());
  }
}

}  // namespace dtengine
