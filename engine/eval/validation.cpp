#include "engine/eval/validation.h"

#include <spdlog/spdlog.h>

#include "engine/experiment/object_limits.h"

namespace dtengine {

bool names_validation_data(const Config& config, const Problems& problems) {
  return !config.data.val.dataset.name().empty() || problems.affect("data.val");
}

void derive_metrics(ConfigDraft& draft, const ModelSource& model_source, const Datasets& data,
                    const ChosenTask& task) {
  if (!names_validation_data(draft.config, draft.problems)) return;
  std::vector<Component<Metric>>& metrics = draft.config.eval.metrics;
  if (const std::string& usual = task.traits.default_metric; metrics.empty() && !usual.empty())
    draft.derive("eval.metrics", metrics, Value::string(usual));
  fit_metric_limits(draft, model_source, data);
}

std::unique_ptr<Validation> prepare_validation(Resolution& resolution) {
  const Experiment& experiment = *resolution.experiment;
  if (!names_validation_data(experiment.config(), resolution.problems)) return nullptr;
  // With neither metrics nor a task to name one, the stop scores cannot be judged.
  if (experiment.config().eval.metrics.empty() && !experiment.task().plugin.object()) return nullptr;
  std::unique_ptr<Tiler> tiler;
  if (resolution.problems.count() == 0)
    resolution.problems.attempt(kTile, {}, [&] { tiler = Tiler::of(experiment, Tiler::FullTiles::kKept); });
  if (tiler) spdlog::info("in validation, {}", tiler->description());
  std::unique_ptr<Validation> validation;
  resolution.problems.attempt("eval.metrics", {}, [&] {
    validation = std::make_unique<Validation>(experiment, resolution.data.val.get(), std::move(tiler));
  });
  return validation;
}

Validation::Validation(const Experiment& experiment, const SampleSource* data,
                       std::unique_ptr<const Tiler> tiler)
    : experiment_(experiment),
      data_(data),
      evaluator_(experiment.config().eval.metrics,
                 {.class_names = experiment.metadata().class_names,
                  .predicts_masks = experiment.network().traits.needs_masks}),
      tiler_(std::move(tiler)),
      advice_(experiment) {}

EvaluationPlan Validation::plan_for(int64_t count, const PredictionWatcher& watcher) const {
  return {.count = count,
          .batch_size = tiler_ ? 1 : batch_size(),
          .watcher = watcher,
          .tiler = tiler_.get(),
          .advice = &advice_};
}

int64_t Validation::batch_size() const {
  const Config& config = experiment_.config();
  return config.eval.batch_size.value_or(
      std::max(config.data.batch_size / config.train.accumulate / experiment_.job().size(), 1));
}

void Validation::try_out(ConfigProblems& problems) const {
  problems.attempt("data.val", {}, [&] {
    require_tolerable(run_trial().bad_samples, {}, *data_, experiment_.config().data.skip_bad);
  });
}

Evaluation Validation::run_trial(const PredictionWatcher& watcher) const {
  EvaluationPlan plan = plan_for(std::min(tiler_ ? 1 : kTrialSamples, data_->info().size), watcher);
  plan.is_trial = true;
  return evaluator_.run(Job(), experiment_, experiment_.pipeline_for(*data_), plan).value_or(Evaluation());
}

std::optional<Evaluation> Validation::run(const PredictionWatcher& watcher, FeatureCache* features) const {
  seed_generators(experiment_.rng().fork("evaluation"));
  EvaluationPlan plan = plan_for(data_->info().size, watcher);
  plan.features = features;
  return evaluator_.run(experiment_.job(), experiment_, experiment_.pipeline_for(*data_), plan);
}

}  // namespace dtengine
