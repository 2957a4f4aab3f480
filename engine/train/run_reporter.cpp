#include "engine/train/run_reporter.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "engine/device/versions.h"
#include "engine/eval/tables.h"
#include "engine/model/cost.h"
#include "engine/runlog/console.h"
#include "engine/train/stages.h"

namespace dtengine {
namespace {

/// The loss, and the statistic that the task chooses for the progress bar.
std::string headline(const Training& training, const Scores& values) {
  return scores_text(values,
                     {{.name = "loss"}, {.name = training.experiment().task().traits.progress_statistic}});
}

/// The weight of the newest of `count` values, in a mean over about the last twenty.
double smoothing(int64_t count) {
  return 1.0 / static_cast<double>(std::min<int64_t>(count, 20));
}

Json record_start(const char* phase, const RunState& state) {
  return {{"phase", phase}, {"step", state.step}, {"epoch", state.epoch()}};
}

/// The entry of attempts.json for this start of the run.
Json attempt_facts(const Training& training, const RunState& start, int64_t last_step) {
  const Config& config = training.config();
  const Length warmup =
      config_of_stage(config, 0, training.experiment().registry()).schedule.shared().warmup.length;
  const int64_t warmup_end = warmup.amount > 0 ? start.timeline.step_at(warmup) : 0;
  Json facts = {{"step", start.step},
                {"epoch", start.epoch()},
                {"last_step", last_step},
                {"warmup_end",
                 {{"step", warmup_end}, {"epoch", warmup_end > 0 ? start.timeline.epoch(warmup_end) : 0}}},
                {"scores", Json::array()},
                {"monitor", training.early_stopping().monitored()},
                {"targets", config.eval.stop_at},
                {"hardware", training.hardware()}};
  for (const Score& score :
       training.validation() != nullptr ? training.validation()->scores() : std::vector<Score>())
    facts["scores"].push_back({{"name", score.name}, {"is_detail", score.is_detail}});
  for (const auto& [name, version] : versions()) facts["versions"][name] = version;
  return facts;
}

}  // namespace

RunReporter::RunReporter(const Training& training, const RunFolder& folder, const RunState& start,
                         int64_t last_step, const Launch& launch, Stopwatch clock)
    : training_(training), folder_(folder), last_step_(last_step) {
  const Job& job = training.job();
  if (job.is_root()) {
    metrics_.emplace(folder, start.step, start.last_evaluated_step);
    Json facts = attempt_facts(training, start, last_step);
    facts["jobs"] = launch.jobs;
    attempts_.emplace(folder, std::move(facts), clock);
  }
  list_skipped(start);

  const int64_t parameters = count_parameters(*training.model().object());
  const Validation* val = training.validation();
  spdlog::info("{}: {} parameters, on {}{}", training.model().label(), parameters,
               job.size() > 1 ? fmt::format("{} ranks, each ", job.size()) : "",
               training.device().description());
  spdlog::info("data: {} training and {} validation images, {}", training.train_pipeline().source.info().size,
               val != nullptr ? val->data().info().size : 0,
               counted(std::ssize(training.experiment().metadata().class_names), "class", "classes"));
  spdlog::info("{} {} of {}, {} to an epoch, in {}",
               start.step > 0 ? fmt::format("resuming after step {} of", start.step) : "training for",
               counted(last_step, "step"), counted(training.config().data.batch_size, "image"),
               start.timeline.batches_per_epoch, display_path(folder.path()));
}

void RunReporter::step_timed(double seconds_computing, double seconds_waiting) {
  const double seconds = seconds_computing + seconds_waiting;
  for (Speed* speed : {&since_last_line_, &since_start_}) {
    speed->images += training_.config().data.batch_size;
    speed->seconds += seconds;
    speed->seconds_waiting += seconds_waiting;
  }
  smoothed_seconds_ = std::lerp(smoothed_seconds_, seconds, smoothing(++steps_timed_));
  add_seconds(Activity::kComputing, seconds_computing);
  add_seconds(Activity::kWaitingForData, seconds_waiting);
  warn_of_slow_data();
}

void RunReporter::add_seconds(Activity activity, double seconds) {
  if (attempts_) attempts_->add_seconds(activity, seconds);
}

void RunReporter::warn_of_slow_data() {
  constexpr double kLargeShare = 0.25;
  constexpr double kMinSeconds = 5;
  constexpr int64_t kMinSteps = 10;
  const double share = since_start_.seconds_waiting / since_start_.seconds;
  if (share < kLargeShare || since_start_.seconds < kMinSeconds || steps_timed_ < kMinSteps ||
      std::exchange(has_warned_of_slow_data_, true))
    return;
  spdlog::warn(
      "{:.0f}% of the time goes to waiting for data; raise data.workers (now {}), set data.cache_mb, or "
      "store smaller images",
      100 * share, training_.train_pipeline().loading.workers);
}

void RunReporter::step_reported(const StepReport& report, double rate) {
  loss_scale_ = report.loss_scale;
  if (!std::isfinite(report.values.at("loss")) || steps_timed_ == 0) return;
  const double weight = smoothing(++steps_reported_);
  for (const auto& [name, value] : report.values) smoothed_[name] = std::lerp(smoothed_[name], value, weight);
  show_progress(
      static_cast<double>(report.step) / static_cast<double>(last_step_),
      fmt::format("{}/{}  {}  lr {:.2g}  {:.0f} img/s  {} left", report.step, last_step_,
                  headline(training_, smoothed_), rate,
                  training_.config().data.batch_size / smoothed_seconds_,
                  duration_text(smoothed_seconds_ * static_cast<double>(last_step_ - report.step))));
}

void RunReporter::announce_stage(const RunState& state, size_t stage) const {
  const std::vector<StageOptions>& stages = training_.config().stages;
  if (stages.empty()) return;
  std::vector<std::string> changes;
  if (stage < stages.size()) changes = settings_text(stages[stage].set);
  spdlog::info("stage {}, from step {}: {}", stage, state.step + 1,
               changes.empty() ? "the config as it is written" : join(changes));
}

void RunReporter::log_training(const RunState& state, double rate, const Scores& logged) {
  const Scores means = state.window.means();
  const double images_per_second = since_last_line_.images / since_last_line_.seconds;
  const double data_wait = since_last_line_.seconds_waiting / since_last_line_.seconds;
  since_last_line_ = {};

  Json record = record_start("train", state);
  record["stage"] = training_.stage();
  record["lr"] = rate;
  record["loss"] = means.contains("loss") ? Json(means.at("loss")) : Json();
  for (const auto& [name, mean] : means) record.emplace(name, mean);
  if (loss_scale_)
    record.update({{"loss_scale", *loss_scale_}, {"skipped_steps", state.window.skipped_steps}});
  record["images_per_second"] = images_per_second;
  record["data_wait"] = data_wait;
  record["time"] = std::round(unix_time() * 1e3) / 1e3;
  for (const auto& [name, summary] : training_.model().call(&Model::summaries)) {
    const at::Tensor values = summary.detach().to(at::kCPU, at::kDouble).flatten().contiguous();
    record["summaries"][name] =
        std::vector(values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel());
  }
  for (const auto& [name, value] : logged) record.emplace(name, value);
  if (metrics_) metrics_->append(record);
  spdlog::debug("step {}/{}  epoch {:.2f}  {}  lr {:.4g}  {:.0f} images/s  data wait {:.0f}%  {} left",
                state.step, last_step_, state.epoch(), headline(training_, means), rate, images_per_second,
                100 * data_wait,
                duration_text(smoothed_seconds_ * static_cast<double>(last_step_ - state.step)));
}

void RunReporter::log_evaluation(const RunState& state, const Evaluation& evaluation,
                                 const Mistakes& mistakes, bool is_best, const Scores& logged) {
  Json record = record_start("val", state);
  record["samples"] = evaluation.samples;
  for (const auto& [name, score] : evaluation.scores) record.emplace(name, score);
  for (const auto& [name, value] : logged) record.emplace(name, value);
  if (metrics_) metrics_->append(record);
  if (!evaluation.tables.empty())
    unwritten_tables_ = {{"step", state.step}, {"tables", tables_json(evaluation.tables)}};
  unwritten_mistakes_ = mistakes.gather(training_.job().host(), training_.validation()->data(),
                                        training_.experiment().metadata().class_names, evaluation.scores);
  if (attempts_) unwritten_mistakes_["step"] = state.step;
  if (is_best || !training_.config().eval.keep_best) write_diagnostics();
  if (attempts_) attempts_->write();
  spdlog::info("validation at step {}, epoch {:.2f}:  {}{}", state.step, state.epoch(),
               scores_text(evaluation.scores, training_.validation()->scores()),
               is_best ? "  (best so far)" : "");
}

void RunReporter::write_diagnostics() {
  if (const Json tables = std::exchange(unwritten_tables_, Json()); !tables.is_null())
    write_atomically(folder_.tables(), json_text(tables) + "\n");
  if (const Json mistakes = std::exchange(unwritten_mistakes_, Json()); !mistakes.is_null())
    write_atomically(folder_.mistakes(), json_text(mistakes) + "\n");
}

void RunReporter::log_skipped(RunState& state, Split split, const BadSamples& found) const {
  BadSamples& known = split == Split::kTraining ? state.skipped_in_training : state.skipped_in_validation;
  const size_t before = known.size();
  for (const auto& sample : found) {
    if (known.insert(sample).second) spdlog::warn("skipping {}", sample.second);
  }
  if (known.size() > before) list_skipped(state);
}

void RunReporter::list_skipped(const RunState& state) const {
  if (!training_.job().is_root()) return;
  std::string text;
  for (const auto& [index, message] : state.skipped_in_training) text += "train\t" + message + "\n";
  for (const auto& [index, message] : state.skipped_in_validation) text += "val\t" + message + "\n";
  if (text.empty()) {
    fs::remove(folder_.bad_samples());
  } else {
    write_atomically(folder_.bad_samples(), text);
  }
}

void RunReporter::sync() {
  if (metrics_) metrics_->sync();
  if (attempts_) attempts_->write();
}

}  // namespace dtengine
