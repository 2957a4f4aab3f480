#include "engine/train/benchmark.h"

#include "dtengine/tuning.h"
#include "engine/profile/summary.h"
#include "engine/train/prediction.h"
#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

Latencies time_iterations(const Experiment& experiment, const BenchmarkPlan& plan,
                          const std::function<void()>& iteration) {
  for (int i = 0; i < plan.warmup; ++i) iteration();
  std::optional<Profiler> profiler;
  if (!plan.trace.empty())
    profiler.emplace(*experiment.model().object(), [&] { experiment.device().wait(); });
  Latencies latencies(plan.iterations);
  for (double& seconds : latencies) {
    const Stopwatch watch;
    iteration();
    seconds = watch.seconds();
  }
  if (profiler) report_profile(profiler->profile(plan.iterations), plan.trace);
  return latencies;
}

Batch next_batch(const Experiment& experiment, Loader& loader) {
  LoadedBatch loaded = loader.next().value_or(LoadedBatch());
  require_tolerable(gather_bad_samples({}, loaded.bad_samples), {}, experiment.train_feed().source,
                    experiment.config().data.skip_bad);
  return std::move(loaded.batch);
}

RequestStream whole_batches(const Experiment& experiment) {
  return experiment.order().requests(0, {.rank = experiment.job().rank(), .ranks = experiment.job().size()});
}

}  // namespace

Latencies measure_training(const Experiment& experiment, const BenchmarkPlan& plan) {
  Stepper stepper(experiment, {.batches_per_epoch = experiment.order().batches_per_epoch()}, 0);
  return time_iterations(experiment, plan, [&] {
    if (!stepper.load())
      require_tolerable(gather_bad_samples({}, stepper.bad_samples()), {}, experiment.train_feed().source,
                        experiment.config().data.skip_bad);
    stepper.step();
    stepper.take_reports(/*including_latest=*/false);  // As in a run, a GPU may be one step behind.
  });
}

Latencies measure_loading(const Experiment& experiment, const BenchmarkPlan& plan) {
  Loader loader(experiment.train_feed().source, whole_batches(experiment), experiment.train_feed().loading);
  return time_iterations(experiment, plan, [&] {
    const Phase phase("data");
    next_batch(experiment, loader);
  });
}

Latencies measure_inference(const Experiment& experiment, const BenchmarkPlan& plan, bool fuses) {
  if (fuses) fuse_network(experiment.network(), experiment.card(), experiment.device());
  const Feed feed = experiment.train_feed();
  Loader loader(feed.source, whole_batches(experiment), {.size_divisor = feed.loading.size_divisor});
  const Batch batch = feed.normalize(next_batch(experiment, loader));
  const FixedWeights fixed;
  return time_iterations(experiment, plan, [&] {
    const Phase phase(Phase::kForward);
    predict(experiment.network(), batch, experiment.device());
    experiment.device().wait();
  });
}

double percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

}  // namespace dtengine
