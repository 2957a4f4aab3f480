#include "engine/train/run_reporter.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "engine/report/console.h"

namespace dtengine {
namespace {

/// The loss and, from a classifier, the accuracy.
std::string headline(const Scores& values) {
  return scores_text(values, {{.name = "loss"}, {.name = "top1"}});
}

/// The weight of the newest of `count` values, in a mean over about the last twenty.
double smoothing(int64_t count) {
  return 1.0 / static_cast<double>(std::min<int64_t>(count, 20));
}

Json record_start(const char* phase, const RunState& state) {
  return {{"phase", phase}, {"step", state.step}, {"epoch", state.epoch()}};
}

}  // namespace

RunReporter::RunReporter(const Experiment& experiment, const RunFolder& folder, const RunState& start,
                         int64_t last_step)
    : experiment_(experiment), last_step_(last_step) {
  const Job& job = experiment.job();
  if (job.is_root())
    metrics_ = std::make_unique<MetricsLog>(folder.metrics(), start.step, start.last_evaluated_step);

  int64_t parameters = 0;
  for (const at::Tensor& parameter : experiment.model().object()->parameters())
    parameters += parameter.numel();
  const SampleSource* val = experiment.val_data();
  spdlog::info("{}: {} parameters, on {}{}", experiment.model().label(), parameters,
               job.size() > 1 ? fmt::format("{} ranks, each ", job.size()) : "",
               experiment.device().description());
  spdlog::info("data: {} training and {} validation images, {} classes",
               experiment.train_feed().source.info().size, val != nullptr ? val->info().size : 0,
               experiment.card().class_names.size());
  spdlog::info("{} {} steps of {} images, {} to an epoch, in {}",
               start.step > 0 ? fmt::format("resuming after step {} of", start.step) : "training for",
               last_step, experiment.config().data.batch_size, start.timeline.batches_per_epoch,
               display_path(folder.path()));
}

void RunReporter::step_timed(double seconds) {
  since_last_line_.images += experiment_.config().data.batch_size;
  since_last_line_.seconds += seconds;
  smoothed_seconds_ = std::lerp(smoothed_seconds_, seconds, smoothing(++steps_timed_));
}

void RunReporter::step_reported(const StepReport& report, double rate) {
  loss_scale_ = report.loss_scale;
  if (!std::isfinite(report.values.at("loss")) || steps_timed_ == 0) return;
  const double weight = smoothing(++steps_reported_);
  for (const auto& [name, value] : report.values) smoothed_[name] = std::lerp(smoothed_[name], value, weight);
  show_progress(
      static_cast<double>(report.step) / static_cast<double>(last_step_),
      fmt::format("{}/{}  {}  lr {:.2g}  {:.0f} img/s  {} left", report.step, last_step_, headline(smoothed_),
                  rate, experiment_.config().data.batch_size / smoothed_seconds_,
                  duration_text(smoothed_seconds_ * static_cast<double>(last_step_ - report.step))));
}

void RunReporter::log_training(const RunState& state, double rate) {
  const Scores means = state.window.means();
  const double images_per_second = since_last_line_.images / since_last_line_.seconds;
  since_last_line_ = {};

  Json record = record_start("train", state);
  record["lr"] = rate;
  record["loss"] = means.contains("loss") ? Json(means.at("loss")) : Json();
  for (const auto& [name, mean] : means) record.emplace(name, mean);
  if (loss_scale_)
    record.update({{"loss_scale", *loss_scale_}, {"skipped_steps", state.window.skipped_steps}});
  record["images_per_second"] = images_per_second;
  if (metrics_) metrics_->append(record);
  spdlog::debug("step {}/{}  epoch {:.2f}  {}  lr {:.4g}  {:.0f} images/s  {} left", state.step, last_step_,
                state.epoch(), headline(means), rate, images_per_second,
                duration_text(smoothed_seconds_ * static_cast<double>(last_step_ - state.step)));
}

void RunReporter::log_evaluation(const RunState& state, const Evaluation& evaluation, bool is_best) const {
  Json record = record_start("val", state);
  record["samples"] = evaluation.samples;
  for (const auto& [name, score] : evaluation.scores) record.emplace(name, score);
  if (metrics_) metrics_->append(record);
  spdlog::info("validation at step {}, epoch {:.2f}:  {}{}", state.step, state.epoch(),
               scores_text(evaluation.scores, experiment_.scores()), is_best ? "  (best so far)" : "");
}

void RunReporter::sync() const {
  if (metrics_) metrics_->sync();
}

}  // namespace dtengine
