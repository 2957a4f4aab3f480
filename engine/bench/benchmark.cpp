#include "engine/bench/benchmark.h"

#include "dtengine/tuning.h"
#include "engine/infer/prediction.h"
#include "engine/profile/summary.h"
#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

Latencies time_iterations(const Training& training, const BenchmarkPlan& plan,
                          const std::function<void()>& iteration) {
  for (int i = 0; i < plan.warmup; ++i) iteration();
  std::optional<Profiler> profiler;
  if (!plan.trace.empty()) profiler.emplace(*training.model().object(), [&] { training.device().wait(); });
  Latencies latencies(plan.iterations);
  for (double& seconds : latencies) {
    const Stopwatch watch;
    iteration();
    seconds = watch.seconds();
  }
  if (profiler) report_profile(profiler->profile(plan.iterations), plan.trace);
  return latencies;
}

Batch next_batch(const Training& training, Loader& loader) {
  LoadedBatch loaded = loader.next().value_or(LoadedBatch());
  require_tolerable(gather_bad_samples({}, loaded.bad_samples), {}, training.train_feed().source,
                    training.config().data.skip_bad);
  return std::move(loaded.batch);
}

RequestStream whole_batches(const Training& training) {
  return training.order().requests(0, {.rank = training.job().rank(), .ranks = training.job().size()});
}

}  // namespace

Latencies measure_training(const Training& training, const BenchmarkPlan& plan) {
  Stepper stepper(training, {.batches_per_epoch = training.order().batches_per_epoch()}, 0);
  return time_iterations(training, plan, [&] {
    if (!stepper.load())
      require_tolerable(gather_bad_samples({}, stepper.bad_samples()), {}, training.train_feed().source,
                        training.config().data.skip_bad);
    stepper.step();
    stepper.take_reports(/*including_latest=*/false);  // As in a run, a GPU may be one step behind.
  });
}

Latencies measure_loading(const Training& training, const BenchmarkPlan& plan) {
  Loader loader(training.train_feed().source, whole_batches(training), training.train_feed().loading);
  return time_iterations(training, plan, [&] {
    const Phase phase("data");
    next_batch(training, loader);
  });
}

Latencies measure_inference(const Training& training, const BenchmarkPlan& plan, bool fuses) {
  if (fuses) fuse_network(training.network(), training.card(), training.device());
  const Feed feed = training.train_feed();
  Loader loader(feed.source, whole_batches(training), {.size_divisor = feed.loading.size_divisor});
  const Batch batch = feed.normalize(next_batch(training, loader));
  const FixedWeights fixed;
  return time_iterations(training, plan, [&] {
    const Phase phase(Phase::kForward);
    predict(training, batch);
    training.device().wait();
  });
}

double percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

}  // namespace dtengine
