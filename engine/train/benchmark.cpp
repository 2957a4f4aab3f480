#include "engine/train/benchmark.h"

#include "engine/train/prediction.h"
#include "engine/train/stepper.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

/// `step` is told whether it is the last, which must wait for the device.
double images_per_second(const Experiment& experiment, const BenchmarkLength& length,
                         const std::function<void(bool is_last)>& step) {
  for (int i = 1; i <= length.warmup; ++i) step(i == length.warmup);
  const Stopwatch watch;
  for (int i = 1; i <= length.iterations; ++i) step(i == length.iterations);
  return static_cast<double>(length.iterations) * experiment.config().data.batch_size / watch.seconds();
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

double measure_training(const Experiment& experiment, const BenchmarkLength& length) {
  Stepper stepper(experiment, {.batches_per_epoch = experiment.order().batches_per_epoch()}, 0);
  return images_per_second(experiment, length, [&](bool is_last) {
    if (!stepper.load())
      require_tolerable(gather_bad_samples({}, stepper.bad_samples()), {}, experiment.train_feed().source,
                        experiment.config().data.skip_bad);
    stepper.step();
    stepper.take_reports(/*including_latest=*/is_last);
  });
}

double measure_loading(const Experiment& experiment, const BenchmarkLength& length) {
  Loader loader(experiment.train_feed().source, whole_batches(experiment), experiment.train_feed().loading);
  return images_per_second(experiment, length, [&](bool /*is_last*/) { next_batch(experiment, loader); });
}

double measure_inference(const Experiment& experiment, const BenchmarkLength& length, bool fuses) {
  if (fuses) fuse_network(experiment.network(), experiment.card(), experiment.device());
  const Feed feed = experiment.train_feed();
  Loader loader(feed.source, whole_batches(experiment), {.size_divisor = feed.loading.size_divisor});
  const Batch batch = feed.normalize(next_batch(experiment, loader));
  return images_per_second(experiment, length, [&](bool is_last) {
    const Predictions predictions = predict(experiment.network(), batch, experiment.device());
    if (is_last && predictions.logits.defined()) predictions.logits.cpu();
  });
}

}  // namespace dtengine
