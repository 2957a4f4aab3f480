#include "engine/train/delivery.h"

#include <c10/util/ScopeExit.h>
#include <spdlog/spdlog.h>

#include "engine/device/autocast.h"
#include "engine/model/norm_survey.h"
#include "engine/model/weights.h"
#include "engine/report/console.h"
#include "engine/train/prediction.h"
#include "engine/util/signals.h"

namespace dtengine {
namespace {

constexpr int kBatchesToSettle = 2;

NamedTensors cloned(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().clone();
  return tensors;
}

NamedTensors buffers_of(const torch::nn::Module& model) {
  NamedTensors buffers = weights_of(model);
  for (const auto& item : model.named_parameters()) buffers.erase(item.key());
  return buffers;
}

void copy_into(const torch::nn::Module& model, const NamedTensors& values) {
  const at::NoGradGuard no_grad;
  const NamedTensors own = weights_of(model);
  for (const auto& [name, value] : values) own.at(name).copy_(value);
}

/// Shows `look` this rank's part of some training batches, until it returns false, and sums the survey over
/// ranks.
bool survey_batches(const Experiment& experiment, const NormSurvey& survey, int64_t first, int count,
                    const std::function<bool(const Batch&, double share_done)>& look) {
  const at::NoGradGuard no_grad;
  const Feed feed = experiment.train_feed();
  Loader loader(feed.source, experiment.order().requests(first, experiment.batch_cut()), feed.loading);
  seed_generators(experiment.rng().fork("norm statistics").fork(first).fork(experiment.job().rank()));
  const int pieces = count * experiment.config().train.accumulate;
  for (int piece = 0; piece < pieces; ++piece) {
    experiment.job().check();
    // A bad sample has a stand-in here, and is judged when training reaches it.
    if (!look(feed.normalize(loader.next().value_or(LoadedBatch()).batch),
              static_cast<double>(piece) / pieces))
      return false;
  }
  experiment.ranks().sum(survey.sums(), "statistics of the norms");
  return true;
}

}  // namespace

void Delivery::with_weights(int64_t next_batch, bool may_stop, const std::function<void()>& action) {
  const Model& model = *experiment_.model().object();
  const WeightAverage* average = experiment_.weight_average();
  const bool is_precise = experiment_.config().eval.precise_bn.has_value();
  if (average == nullptr && !is_precise) return action();

  const NamedTensors own = cloned(average != nullptr ? weights_of(model) : buffers_of(model));
  const auto restore = c10::make_scope_exit([&] { copy_into(model, own); });
  if (average != nullptr) copy_into(model, average->state());
  if (is_precise) {
    if (measured_at_ != next_batch && !measure_statistics(next_batch, may_stop)) return;
    copy_into(model, measured_buffers_);
  }
  action();
}

bool Delivery::measure_statistics(int64_t next_batch, bool may_stop) {
  const Plugin<Model>& model = experiment_.model();
  const NamedTensors before = cloned(buffers_of(*model.object()));
  const NormSurvey survey(live_batch_norms(*model.object()));
  experiment_.enter_training_mode();
  const bool is_whole =
      survey_batches(experiment_, survey, next_batch, experiment_.config().eval.precise_bn.value_or(1),
                     [&](const Batch& batch, double share_done) {
                       show_progress(share_done, "measuring the norms' statistics");
                       const Autocast autocast(experiment_.device());
                       model.call(&Model::losses, batch);
                       const at::Tensor signal = at::tensor(may_stop ? stop_signal() : 0);
                       experiment_.job().host().maximum(signal, "requests to stop");
                       return signal.item<int>() == 0;
                     });
  hide_progress();
  if (!is_whole) return false;
  copy_into(*model.object(), before);  // The passes have moved other buffers too.
  survey.replace_statistics();
  measured_buffers_ = cloned(buffers_of(*model.object()));
  measured_at_ = next_batch;
  return true;
}

void settle_new_norms(const Experiment& experiment) {
  BatchNorms norms;
  for (const auto& part : experiment.network().loaded) {
    std::ranges::copy_if(live_batch_norms(*part), std::back_inserter(norms),
                         [](const auto& norm) { return lacks_statistics(*norm); });
  }
  if (norms.empty()) return;
  spdlog::info("{} norms among the loaded weights have no statistics, and are fitted to the first batches",
               norms.size());
  const NormSurvey survey(std::move(norms));
  survey_batches(experiment, survey, 0, kBatchesToSettle, [&](const Batch& batch, double /*share_done*/) {
    predict(experiment.network(), batch, experiment.device());
    return true;
  });
  survey.recentre();
  if (const WeightAverage* average = experiment.weight_average()) average->reset();
}

}  // namespace dtengine
