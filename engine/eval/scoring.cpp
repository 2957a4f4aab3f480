#include "engine/eval/scoring.h"

#include <spdlog/spdlog.h>

#include "engine/eval/saved_predictions.h"
#include "engine/experiment/output_guard.h"

namespace dtengine {

Scoring::Scoring(const Job& job, LoadedConfig config, const Target& target)
    : Experiment(job, std::move(config), target.start()), target_(target) {
  job.together("set-up", [&] {
    validation_ = Validation::prepare(loaded(), *this, data().val.get());
    loaded().problems.throw_if_any();
    fuse_network(network(), card(), device());
    validation_->try_out(loaded());
    loaded().problems.throw_if_any();
  });
  connect_ranks();
}

Evaluation Scoring::run(const fs::path& predictions) const {
  if (target_.weights) spdlog::info("evaluating the weights of step {}", target_.weights->step);
  const SampleSource& source = validation_->data();
  const bool saves = !predictions.empty();
  job().together("folder for the predictions", [&] {
    if (!saves || !job().is_root()) return;
    OutputGuard guard = guard_inputs(target_, config());
    guard.protect(source);
    SavedPredictions trial(*this, source, predictions);
    validation_->run_trial(std::bind_front(&SavedPredictions::add, &trial));
    guard.require_free(predictions, OutputGuard::Kind::kPredictions, trial.earlier_starts());
    make_folder(fs::absolute(predictions).parent_path());
  });
  SavedPredictions saved(*this, source, predictions);
  Evaluation evaluation =
      validation_->run(saves ? std::bind_front(&SavedPredictions::add, &saved) : PredictionWatcher())
          .value_or(Evaluation());
  job().together("check of the data",
                 [&] { require_tolerable(evaluation.bad_samples, {}, source, config().data.skip_bad); });
  for (const auto& [index, message] : evaluation.bad_samples) spdlog::warn("skipping {}", message);
  if (saves) saved.write(job().host());
  return evaluation;
}

}  // namespace dtengine
