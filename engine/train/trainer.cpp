#include "engine/train/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "engine/model/weights.h"
#include "engine/profile/profiler.h"
#include "engine/runlog/console.h"
#include "engine/train/divergence.h"
#include "engine/util/signals.h"

namespace dtengine {

Trainer::Trainer(Training& training, const RunFolder& folder, Checkpointer& checkpointer, RunState start,
                 const Launch& launch, Stopwatch clock)
    : training_(training),
      config_(training.config()),
      folder_(folder),
      checkpointer_(checkpointer),
      callbacks_(training, config_.callbacks),
      state_(std::move(start)),
      clock_(clock),
      last_step_(state_.timeline.step_at(config_.train.length)),
      first_step_(state_.step),
      evaluation_weights_(training),
      reporter_(training, folder, state_, last_step_, launch, clock),
      scored_(state_.early_stopping.last.value_or(EvaluationResult())) {}

Status Trainer::run(SaveWatcher when_saved) {
  when_saved_ = std::move(when_saved);
  Status status = Status::kFailed;
  try {
    status = train();
  } catch (...) {
    sample_sheet_.save(folder_);
    try {
      notify_of_end(status);
    } catch (const Error& error) {
      spdlog::warn("{}", error.what());  // The first failure matters more.
    }
    throw;
  }
  notify_of_end(status);
  return status;
}

Status Trainer::train() {
  for (size_t stage = 0; state_.step == 0 && stage <= stage_of(last_step_); ++stage) {
    training_.enter_stage(stage);
    settle_new_norms(training_);
  }
  enter_next_stage();
  if (state_.step < last_step_) sample_sheet_.start(training_);
  // When the scores so far are void, so is whatever a callback has made of them.
  if (!state_.eval_pending) callbacks_.restore(state_.callback_state);
  callbacks_.notify(&Callback::on_start, callback_event());
  evaluate_if_due();  // The checkpoint may be from the middle of an evaluation, or from the very end.
  std::optional<Status> status = reason_to_stop();
  while (!status) {
    step();
    enter_next_stage();
    evaluate_if_due();
    status = reason_to_stop();
    if (!status && is_due(config_.checkpoint.every)) save();
  }
  finish(*status);
  reporter_.sync();
  return *status;
}

void Trainer::enter_next_stage() {
  const size_t stage = stage_of(state_.step + 1);
  if (stepper_ && stage == training_.stage()) return;
  stepper_.reset();
  sample_sheet_.save(folder_);
  training_.enter_stage(stage);
  reporter_.announce_stage(state_, stage);
  features_ = cache_features(training_);
  stepper_ = std::make_unique<Stepper>(training_, state_.timeline, state_.step, features_.train.get());
}

void Trainer::step() {
  const Stopwatch watch;
  stepper_->step();
  ++state_.step;
  const bool logs = is_due(config_.train.log_every) || evaluation_is_due() || state_.step == last_step_ ||
                    stage_of(state_.step + 1) != training_.stage();
  take_reports(/*including_latest=*/logs);
  // With cached features, loading a batch is the backbone's work, and no wait for data.
  const double loading = stepper_->take_seconds_waited();
  const double waiting = features_.train ? 0 : loading;
  reporter_.step_timed(watch.seconds() + loading - waiting, waiting);
  if (logs) log();
}

void Trainer::log() {
  const double rate = stepper_->rate(state_.step);
  Scores values = state_.window.means();
  values.merge(Scores{{"lr", rate}, {"loss", NAN}});  // There is no mean if every step was skipped.
  reporter_.log_training(state_, rate,
                         callbacks_.ask(&Callback::on_log, callback_event(values), state_.stop_request));
  state_.window = {};
}

void Trainer::take_reports(bool including_latest) {
  for (const StepReport& report : stepper_->take_reports(including_latest)) {
    const double rate = stepper_->rate(report.step);
    check_for_divergence(training_, report, rate, state_);
    state_.window.add(report.values, report.skipped);
    reporter_.step_reported(report, rate);
  }
}

bool Trainer::evaluation_is_due() const {
  return training_.validation() != nullptr && state_.step > state_.last_evaluated_step &&
         (is_due(config_.eval.every) || state_.step >= last_step_ || state_.eval_pending ||
          is_stop_requested_);
}

void Trainer::evaluate_if_due() {
  if (evaluation_is_due()) evaluate(/*counts=*/true);
}

void Trainer::evaluate(bool counts) {
  const Phase phase("evaluate");
  const Stopwatch watch;
  std::optional<Evaluation> evaluation;
  Mistakes mistakes(training_.experiment().task().plugin);
  NamedTensors evaluated_weights;
  evaluation_weights_.with_weights(state_.timeline.position(state_.step), /*may_stop=*/true, [&] {
    evaluation = training_.validation()->run(std::bind_front(&Mistakes::add, &mistakes), features_.val.get());
    if (training_.job().is_root()) evaluated_weights = snapshot(weights_of(*training_.model().object()));
  });
  reporter_.add_seconds(Activity::kEvaluating, watch.seconds());
  if (!evaluation) return;
  if (!evaluation->bad_samples.empty()) {
    save_if_failing([&] {
      require_tolerable(evaluation->bad_samples, {}, training_.validation()->data(), config_.data.skip_bad);
    });
    reporter_.log_skipped(state_, Split::kValidation, evaluation->bad_samples);
  }

  scored_ = {.step = state_.step,
             .epoch = state_.epoch(),
             .metrics = evaluation->scores,
             .class_thresholds = evaluation->class_thresholds};
  if (counts) {
    state_.last_evaluated_step = state_.step;
    state_.eval_pending = false;
    checkpointer_.note_scored(evaluated_weights, state_.step);
  }
  const bool is_best = counts && training_.early_stopping().record(state_.early_stopping, scored_);
  // Patience runs out only in the last stage, since any earlier one has more to follow.
  if (stage_of(state_.step) < stage_of(last_step_)) state_.early_stopping.evaluations_without_gain = 0;
  CallbackEvent event = callback_event(evaluation->scores);
  event.is_best = is_best;
  event.evaluated_weights = evaluated_weights;
  const Scores logged =
      counts ? callbacks_.ask(&Callback::on_evaluation, event, state_.stop_request) : Scores();
  reporter_.log_evaluation(state_, *evaluation, mistakes, is_best, logged);
  if (is_best) checkpointer_.save_best(std::move(evaluated_weights), state_);
}

std::optional<Status> Trainer::reason_to_stop() {
  // Every attempt takes a step before its time is up, so that a job that is run again and again does finish.
  const std::optional<Duration>& limit = config_.train.time_limit;
  const bool is_late = limit && state_.step > first_step_ && clock_.seconds() >= limit->seconds;
  const bool has_bad_data = state_.step < last_step_ && !stepper_->load();
  const at::Tensor requests =
      at::tensor({stop_signal(), is_late ? 1 : 0, has_bad_data ? 1 : 0, state_.stop_request ? 1 : 0});
  training_.job().host().maximum(requests, "requests to stop");
  signal_ = requests[0].item<int>();
  if (requests[3].item<int>() != 0 && !std::exchange(is_stop_requested_, true)) {
    evaluate_if_due();  // This step has become the last one.
    return reason_to_stop();
  }

  if (evaluation_is_due()) return Status::kInterrupted;  // Only a signal leaves an evaluation undone.
  if (training_.early_stopping().targets_met(state_.early_stopping)) return Status::kTargetReached;
  if (state_.step >= last_step_) return Status::kCompleted;
  if (is_stop_requested_) return Status::kStoppedByCallback;
  if (training_.early_stopping().out_of_patience(state_.early_stopping)) return Status::kNoImprovement;
  if (signal_ != 0) return Status::kInterrupted;
  if (requests[1].item<int>() != 0) return Status::kTimeLimit;
  if (requests[2].item<int>() != 0) judge_bad_samples();
  return std::nullopt;
}

void Trainer::judge_bad_samples() {
  std::vector<BadSample> own;
  save_if_failing([&] { own = stepper_->bad_samples(); });
  const BadSamples found = gather_bad_samples(training_.job().host(), own);
  save_if_failing([&] {
    require_tolerable(found, state_.skipped_in_training, training_.train_pipeline().source,
                      config_.data.skip_bad);
  });
  reporter_.log_skipped(state_, Split::kTraining, found);
}

void Trainer::save_if_failing(const std::function<void()>& check) {
  try {
    training_.job().together("check of the data", check);
  } catch (...) {
    if (state_.step == 0) throw;
    state_.stopped_on_bad_data = true;
    save();
    hide_progress();
    spdlog::info("the run is saved at step {}; once the data is fixed, the same command resumes it",
                 state_.step);
    throw;
  }
}

void Trainer::save() {
  const Phase phase("checkpoint");
  const Stopwatch watch;
  take_reports(/*including_latest=*/true);  // Or a step that diverged could be saved.
  reporter_.sync();  // A checkpoint must not be ahead of the log that it will be resumed with.
  state_.callback_state = callbacks_.state();
  checkpointer_.save(state_);
  sample_sheet_.save(folder_);
  when_saved_(state_);
  reporter_.add_seconds(Activity::kSaving, watch.seconds());
  CallbackEvent event = callback_event();
  event.checkpoint = CheckpointStore(folder_.checkpoints()).path_of(state_.step);
  callbacks_.notify(&Callback::on_checkpoint, event);
}

void Trainer::finish(Status status) {
  if (state_.step > 0) save();
  hide_progress();
  if (status == Status::kInterrupted) return;
  if (const std::optional<StopRequest>& request = state_.stop_request;
      request && status == Status::kStoppedByCallback)
    spdlog::info("the callback '{}' stops the run: {}", request->callback, request->reason);
  if (const auto& best = state_.early_stopping.best;
      best && config_.eval.keep_best && is_finished(status) &&
      training_.early_stopping().has_got_worse(state_.early_stopping)) {
    kept_best_ = best;
    return checkpointer_.save_best_as_final(*best);
  }
  evaluation_weights_.with_weights(state_.timeline.position(state_.step), /*may_stop=*/false,
                                   [&] { checkpointer_.save_final(state_); });

  // A stop by the clock falls between evaluations. Its scores are reported but do not count towards the
  // best or patience, or the resumed run would differ from an unbroken one.
  if (training_.validation() != nullptr && state_.last_evaluated_step != state_.step)
    evaluate(/*counts=*/false);
  if (is_finished(status)) reporter_.write_diagnostics();
}

CallbackEvent Trainer::callback_event(Scores values) const {
  return {.model = *training_.model().object(),
          .output_dir = folder_.path(),
          .step = state_.step,
          .last_step = last_step_,
          .epoch = state_.epoch(),
          .stage = static_cast<int>(stage_of(state_.step)),
          .values = std::move(values)};
}

void Trainer::notify_of_end(Status status) const {
  if (config_.callbacks.empty()) return;  // The event needs the folder, whose loss may be the failure.
  const bool has_final_weights = status != Status::kInterrupted && status != Status::kFailed;
  CallbackEvent event = callback_event(has_final_weights ? scores() : Scores());
  event.status = status_name(status);
  callbacks_.notify(&Callback::on_end, event);
}

}  // namespace dtengine
