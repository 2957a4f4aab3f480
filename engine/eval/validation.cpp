#include "engine/eval/validation.h"

namespace dtengine {

bool names_validation_data(const LoadedConfig& loaded) {
  return !loaded.config.data.val.dataset.name().empty() || loaded.problems.affect("data.val");
}

std::unique_ptr<Validation> Validation::prepare(LoadedConfig& loaded, const Experiment& experiment,
                                                const SampleSource* data) {
  if (!names_validation_data(loaded)) return nullptr;
  std::vector<Component<Metric>>& metrics = loaded.config.eval.metrics;
  if (const std::string& usual = experiment.task().traits.default_metric; metrics.empty() && !usual.empty())
    loaded.derive("eval.metrics", metrics, Value::string(usual));
  // With neither metrics nor a task to name one, the targets cannot be judged.
  if (metrics.empty() && !experiment.task().plugin.object()) return nullptr;
  experiment.object_limits().fit_metrics(loaded);
  std::unique_ptr<Validation> validation;
  loaded.stage("eval.metrics", {}, [&] { validation = std::make_unique<Validation>(experiment, data); });
  return validation;
}

Validation::Validation(const Experiment& experiment, const SampleSource* data)
    : experiment_(experiment),
      data_(data),
      evaluator_(experiment.config().eval.metrics,
                 {.class_names = experiment.card().class_names,
                  .predicts_masks = experiment.network().traits.needs_masks}) {}

int64_t Validation::batch_size() const {
  const Config& config = experiment_.config();
  return config.eval.batch_size.value_or(
      std::max(config.data.batch_size / config.train.accumulate / experiment_.job().size(), 1));
}

void Validation::try_out(LoadedConfig& loaded) const {
  loaded.stage("data.val", {},
               [&] { require_tolerable(run_trial().bad_samples, {}, *data_, loaded.config.data.skip_bad); });
}

Evaluation Validation::run_trial(const PredictionWatcher& watcher) const {
  const EvaluationPlan plan{
      .count = std::min(kTrialSamples, data_->info().size), .batch_size = batch_size(), .watcher = watcher};
  return evaluator_.run(Job(), experiment_, experiment_.feed(*data_), plan).value_or(Evaluation());
}

std::optional<Evaluation> Validation::run(const PredictionWatcher& watcher) const {
  seed_generators(experiment_.rng().fork("evaluation"));
  return evaluator_.run(experiment_.job(), experiment_, experiment_.feed(*data_),
                        {.count = data_->info().size, .batch_size = batch_size(), .watcher = watcher});
}

}  // namespace dtengine
