#include "engine/train/trial.h"

#include "engine/device/autocast.h"

namespace dtengine {

void try_first_step(const Experiment& experiment) {
  constexpr size_t kMostImages = 2;  // Only a batch of one is special.
  const TrainOptions& options = experiment.config().train;
  const BatchCut cut{.pieces = options.accumulate, .ranks = options.sync_bn ? 1 : experiment.planned_ranks()};
  std::optional<BatchRequest> request = experiment.order().requests(0, cut)();
  if (request && request->indices.size() > kMostImages) request->indices.resize(kMostImages);
  const Feed feed = experiment.train_feed();
  Loader loader(feed.source, [&] { return std::exchange(request, std::nullopt); }, feed.loading);
  const Batch batch = feed.normalize(loader.next().value_or(LoadedBatch()).batch);
  experiment.enter_training_mode();
  experiment.model().call([&](Model& model) {
    const Autocast autocast(feed.device);
    model.losses(batch);
  });
}

}  // namespace dtengine
