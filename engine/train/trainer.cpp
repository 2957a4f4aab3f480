#include "engine/train/trainer.h"

#include "engine/report/console.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

bool is_interrupted() {
  return stop_signal() != 0;
}

}  // namespace

Trainer::Trainer(const Experiment& experiment, const RunFolder& folder, Checkpointer& checkpointer,
                 RunState start, Stopwatch clock)
    : experiment_(experiment),
      config_(experiment.config()),
      checkpointer_(checkpointer),
      state_(std::move(start)),
      clock_(clock),
      last_step_(state_.timeline.step_at(config_.train.length)),
      stepper_(experiment, state_.timeline, state_.step),
      reporter_(experiment, folder, state_, last_step_),
      scores_(state_.standing.last.value_or(Milestone()).metrics) {}

Status Trainer::run() {
  evaluate_if_due();  // The checkpoint may be from the middle of an evaluation, or from the very end.
  std::optional<Status> status = reason_to_stop();
  while (!status) {
    step();
    evaluate_if_due();
    status = reason_to_stop();
    if (!status && is_due(config_.checkpoint.every)) save();
  }
  finish(*status);
  return *status;
}

void Trainer::step() {
  const Stopwatch watch;
  const Scores values = stepper_.step();
  const double rate = stepper_.rate(++state_.step);
  state_.window.add(values);
  reporter_.step_taken(state_, values, rate, watch.seconds());

  if (is_due(config_.train.log_every) || evaluation_is_due() || state_.step == last_step_) {
    reporter_.log_training(state_, rate);
    state_.window = {};
  }
}

bool Trainer::evaluation_is_due() const {
  return experiment_.val_data() != nullptr && state_.step > state_.last_evaluated_step &&
         (is_due(config_.eval.every) || state_.step >= last_step_);
}

void Trainer::evaluate_if_due() {
  if (!evaluation_is_due()) return;
  const std::optional<Evaluation> evaluation = experiment_.evaluate(is_interrupted);
  if (!evaluation) return;

  scores_ = evaluation->scores;
  state_.last_evaluated_step = state_.step;
  const bool is_best = experiment_.stop_rule().record(
      state_.standing, {.step = state_.step, .epoch = state_.epoch(), .metrics = scores_});
  reporter_.log_evaluation(state_, *evaluation, is_best);
  if (is_best) checkpointer_.save_best(state_.step);
}

std::optional<Status> Trainer::reason_to_stop() const {
  if (evaluation_is_due()) return Status::kInterrupted;  // Only a signal leaves one owing.
  if (experiment_.stop_rule().targets_met(state_.standing)) return Status::kTargetReached;
  if (state_.step >= last_step_) return Status::kCompleted;
  if (experiment_.stop_rule().out_of_patience(state_.standing)) return Status::kNoImprovement;
  if (is_interrupted()) return Status::kInterrupted;

  const std::optional<Duration>& limit = config_.train.time_limit;
  // Every attempt takes a step, so that a job that is run again and again does finish.
  if (limit && stepper_.has_stepped() && clock_.seconds() >= limit->seconds) return Status::kTimeLimit;
  return std::nullopt;
}

void Trainer::save() {
  reporter_.sync();  // A checkpoint must not be ahead of the log that it will be resumed with.
  checkpointer_.save(state_);
}

void Trainer::finish(Status status) {
  hide_progress();
  if (state_.step > 0) save();
  if (status == Status::kInterrupted) return;
  checkpointer_.save_final(state_.step);

  // A stop by the clock falls between evaluations. Its scores are reported but do not count towards the
  // best or patience, or the resumed run would differ from an unbroken one.
  if (experiment_.val_data() == nullptr || state_.last_evaluated_step == state_.step) return;
  if (const std::optional<Evaluation> evaluation = experiment_.evaluate(is_interrupted)) {
    scores_ = evaluation->scores;
    reporter_.log_evaluation(state_, *evaluation, /*is_best=*/false);
  }
}

}  // namespace dtengine
