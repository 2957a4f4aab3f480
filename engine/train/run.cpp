#include "engine/train/run.h"

#include <c10/util/ScopeExit.h>
#include <spdlog/spdlog.h>

#include "engine/config/stored.h"
#include "engine/profile/summary.h"
#include "engine/report/page.h"
#include "engine/runlog/console.h"
#include "engine/tracking/tracker.h"
#include "engine/train/prepared_run.h"
#include "engine/train/trainer.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

void announce_best(const Json& result, const Validation* validation) {
  const Json best = result.value("best", Json());
  if (!best.is_object() || best["step"] == result["step"] || validation == nullptr) return;
  if (result.contains("weights_step")) {
    spdlog::info("these scores and the final weights are those of step {}, which validated best",
                 best["step"].dump());
  } else {
    spdlog::info("best at step {}:  {}", best["step"].dump(),
                 scores_text(scores_from_json(best["metrics"]), validation->scores()));
  }
}

void announce(const PreparedRun& run, const Json& result, bool is_done) {
  const Scores scores = scores_from_json(result.value("metrics", Json::object()));
  spdlog::info("{} at step {}, epoch {:.2f}{}", result.at("status").get<std::string>(),
               result.at("step").get<int64_t>(), result.at("epoch").get<double>(),
               run.training().validation() == nullptr || scores.empty()
                   ? ""
                   : ":  " + scores_text(scores, run.training().validation()->scores()));
  if (is_done) {
    announce_best(result, run.training().validation());
    spdlog::info("the weights are in {}", display_path(run.folder().final_weights()));
  } else {
    spdlog::info("the run is saved; the same command resumes it");
  }
}

void write_report(const RunFolder& folder) try {
  const std::string page = page_of_folders({folder});  // First, since the folder may be moved meanwhile.
  write_atomically(folder.report(), page);
} catch (const Error& error) {
  throw Error(concat(error.what(), ". The rest of the run is saved, and `dtengine report ",
                     display_path(folder.path()), "` tries again"));
}

void record_failure(const RunFolder& folder, const RunState& state, const std::string& message) try {
  Json result = result_json(Status::kFailed, state, {});
  result["error"] = without_secrets(message);
  write_atomically(folder.result(), json_text(result, 2) + "\n");
  write_report(folder);
} catch (const Error& error) {
  spdlog::warn("{}", error.what());  // The failure itself matters more.
}

void show_finished(const PreparedRun& run, const Json& result) {
  const RunFolder& folder = run.folder();
  spdlog::info("the run in {} has already finished; --restart trains again", display_path(folder.path()));
  // So that other commands find the data where it is now.
  const Value resolved = run.training().config().resolved();
  const std::string stored = file_exists(folder.config()) ? read_text(folder.config()) : "";
  if (std::ranges::any_of(paths_in(resolved), [&](const fs::path& path) {
        return stored.find(path.string()) == std::string::npos;
      }))
    write_atomically(folder.config(), stored_text(resolved));
  announce(run, result, /*is_done=*/true);
  if (!file_exists(folder.report())) write_report(folder);
  spdlog::info("the report is in {}", display_path(folder.report()));
}

SavedSteps steps_of(const RunState& state) {
  return {.trained = state.step, .evaluated = state.last_evaluated_step};
}

/// Trains until there is a reason to stop, and records it.
std::pair<Status, int> train(const PreparedRun& run, bool profiles, Stopwatch clock, Tracker& tracker) {
  Training& training = run.training();
  const Job& job = training.job();
  // Another thread may have to record a failure, and cannot read the trainer's state.
  const auto prepare_for_failure = [&](const RunState& saved) {
    if (job.is_root()) job.record_failure_with(std::bind_front(record_failure, run.folder(), saved));
  };
  prepare_for_failure(run.state());
  const auto withdraw = c10::make_scope_exit([&] { job.record_failure_with(nullptr); });
  Trainer trainer(training, run.folder(), run.checkpointer(), run.state(), run.launch(), clock);
  std::optional<Profiler> profiler;
  if (profiles && job.is_root())
    profiler.emplace(*training.model().object(), [&] { training.device().wait(); });
  try {
    tracker.start();
    const Status status = trainer.run([&](const RunState& saved) {
      prepare_for_failure(saved);
      tracker.note_saved(steps_of(saved));
    });
    if (profiler)
      report_profile(profiler->profile(trainer.state().step - run.state().step), run.folder().trace());
    // An interrupted run leaves no final weights that the scores would be true of.
    Json result =
        result_json(status, trainer.state(), status == Status::kInterrupted ? Scores() : trainer.scores());
    if (trainer.weights_step() != trainer.state().step) result["weights_step"] = trainer.weights_step();
    if (job.is_root()) write_atomically(run.folder().result(), json_text(result, 2) + "\n");
    announce(run, result, is_finished(status));
    return {status, trainer.signal()};
  } catch (...) {
    hide_progress();
    if (job.is_root()) record_failure(run.folder(), trainer.state(), job.explain_current_exception());
    job.record_failure_with(nullptr);
    tracker.finish();
    if (trainer.state().step == run.state().step) throw;
    throw Error(current_exception_message());
  }
}

}  // namespace

int run_training(const Job& job, ConfigDraft config, const RunFlags& flags) {
  const Stopwatch clock;
  const PreparedRun run(job, std::move(config), flags);

  Tracker tracker(job.is_root() ? run.training().config().mlflow : std::nullopt, run.folder(),
                  steps_of(run.state()));

  // Rank 0 decides, so that no rank leaves while the others start.
  const Json earlier = run.earlier_result();
  if (job.host().exchange(earlier.is_null() ? "no" : "yes", "whether the run has finished").front() ==
      "yes") {
    if (job.is_root()) show_finished(run, earlier);
    tracker.finish();
    return 0;
  }

  defer_stop_signals();
  run.prepare_folder();
  if (job.is_root() && !flags.chosen_config.empty())
    write_atomically(run.folder().chosen_config(), flags.chosen_config);
  const auto [status, signal] = train(run, flags.profile, clock, tracker);
  if (job.is_root()) write_report(run.folder());
  if (is_finished(status)) spdlog::info("the report is in {}", display_path(run.folder().report()));
  tracker.finish();
  return status == Status::kInterrupted ? 128 + signal : 0;
}

}  // namespace dtengine
