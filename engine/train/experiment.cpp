#include "engine/train/experiment.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/config/compose.h"
#include "engine/config/difference.h"
#include "engine/distributed/sync_batch_norm.h"
#include "engine/model/norm_survey.h"
#include "engine/model/weights.h"
#include "engine/train/rank_agreement.h"

namespace dtengine {
namespace {

constexpr int64_t kTrialSamples = 8;

/// Those of the model with its default options, so that a mistake in an option does not hide one in a target.
ModelTraits usual_traits(const std::string& name, const Registry& registry) {
  Problems problems;
  Component<Model> model(name);
  model.read({}, {.problems = problems, .registry = registry});
  try {
    return model.is_valid() ? model.build({.num_classes = 1}).call(&Model::traits) : ModelTraits();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Experiment::Experiment(const Job& job, LoadedConfig loaded, Start given)
    : job_(job), loaded_(std::move(loaded)) {
  const bool for_training = config().purpose == Purpose::kTraining;
  job.together("set-up", [&] {
    device_ = open_device(loaded_, job.machine_share());
    device_->interrupt_waits_with([&job] { job.require_alive(); });
    if (uses_cuda_graphs()) device_->leave_default_stream();
    const Start start = open_start(loaded_, std::move(given));
    data_ = open_datasets(loaded_, start);
    if (job.is_root()) check_files(loaded_, data_);
    if (data_.card) {
      card_ = *data_.card;
      loaded_.stage("data.normalize", {}, [&] {
        normalizer_ = std::make_unique<Normalizer>(config().data.normalize, card_.channels, *device_);
      });
    }
    build_model(start);
    prepare_evaluation();
    if (for_training) prepare_training();
    if (optimizer_) prepare_norms(start);
    loaded_.problems.throw_if_any();
    if (!for_training) fuse_network(network_, card_, *device_);
    try_out();
    loaded_.problems.throw_if_any();
  });
  for (const auto& [library, reason] : registry().rejections())
    spdlog::warn("rejected {}: {}", library, reason);
  require_same_experiment(*this, {{"training", data_.train.get()}, {"validation", data_.val.get()}});
  connect_ranks();
  if (const auto& ema = config().train.ema; ema && for_training)
    weight_average_ = std::make_unique<WeightAverage>(*ema, weights_of(*model().object()));
}

std::set<std::string> Experiment::given_keys() const {
  return dtengine::given_keys(loaded_.tree, config().resolved());
}

std::string Experiment::hardware() const {
  return concat(device_->description(), ", ", job_.size(), job_.size() == 1 ? " rank" : " ranks");
}

std::optional<Evaluation> Experiment::evaluate(const PredictionWatcher& watcher) const {
  seed_generators(rng().fork("evaluation"));
  return evaluator_->run(
      job_, network_, feed(*data_.val),
      {.count = data_.val->info().size, .batch_size = eval_batch_size(), .watcher = watcher});
}

void Experiment::build_model(const Start& start) {
  network_ = build_network(loaded_, card_, start);
  if (!model().object()) {
    if (config().network.model.is_found())
      network_.traits = usual_traits(config().network.model.name(), registry());
    return;
  }
  device_->place(*model().object());
  fit_data_to_model("data.train.dataset", data_.train.get());
  fit_data_to_model("data.val.dataset", data_.val.get());
}

void Experiment::fit_data_to_model(const std::string& key, SampleSource* source) {
  if (source == nullptr) return;
  const ModelTraits& traits = network_.traits;
  if (traits.needs_objects && !source->info().has_objects) {
    loaded_.reject(key,
                   model().label() + " needs images with boxes, as in the data sets coco, voc and scenes");
  } else if (traits.needs_masks && !source->info().has_masks) {
    loaded_.reject(key, concat("it has no masks, which ", model().label(),
                               " needs; use data with outlines, or a model for boxes alone, such as {name: "
                               "mask_rcnn, masks: false}"));
  }
  if (!traits.needs_masks) source->drop_masks();
}

void Experiment::prepare_evaluation() {
  EvalOptions& options = loaded_.config.eval;
  const bool evaluates = !config().data.val.dataset.name().empty() || loaded_.problems.affect("data.val");
  if (evaluates) {
    if (options.metrics.empty() && !network_.traits.default_metric.empty()) {
      options.metrics.emplace_back(network_.traits.default_metric)
          .read({}, {.problems = loaded_.problems,
                     .registry = registry(),
                     .key = "eval.metrics",
                     .place = loaded_.tree.place});
    }
    // With neither metrics nor a model to name one, the targets cannot be judged.
    if (options.metrics.empty() && !model().object()) return;
    loaded_.stage("eval.metrics", {}, [&] {
      evaluator_ = std::make_unique<Evaluator>(
          options.metrics,
          MetricContext{.class_names = card_.class_names, .predicts_masks = network_.traits.needs_masks});
    });
    if (!evaluator_) return;
  }
  if (config().purpose == Purpose::kTraining) {
    stop_rule_ = StopRule(options, evaluates ? scores() : std::vector<Score>(),
                          std::bind_front(&LoadedConfig::reject, &loaded_));
  }
}

void Experiment::prepare_training() {
  const DataOptions& data = config().data;
  loaded_.stage("train.accumulate", {"data.batch_size"}, [&] {
    const int pieces = config().train.accumulate;
    if (int64_t{pieces} * planned_ranks() <= data.batch_size) return;
    throw InputError(concat("a batch of ", data.batch_size, " cannot be cut into ", pieces,
                            pieces == 1 ? " piece" : " pieces",
                            planned_ranks() > 1 ? concat(" on each of ", planned_ranks(), " ranks") : "",
                            "; data.batch_size is the whole step's, so raise that, or cut it less"));
  });
  loaded_.stage("data.train.sampler", {"data.train.dataset", "data.batch_size"}, [&] {
    order_ = std::make_unique<TrainingOrder>(data.train.sampler, *data_.train, data.batch_size, rng());
  });
  loaded_.stage("data.batch_size", {"data.train.dataset", "data.train.sampler"}, [&] {
    if (order_->batches_per_epoch() > 0) return;
    throw InputError(concat(data.batch_size, " is more than the ", order_->epoch_length(),
                            " samples of an epoch, so no step could be taken; lower it"));
  });
  if (!model().object()) return;
  loaded_.stage("optimizer", {"blocks"},
                [&] { optimizer_ = std::make_unique<Optimizer>(config().optimizer, *model().object()); });
  if (device_->compute_type() == at::kHalf) {
    loaded_.stage("loss_scaling", {}, [&] {
      loss_scaler_ =
          std::make_unique<LossScaler>(config().loss_scaling, *model().object(), device_->torch_device());
    });
  }
  if (!optimizer_) return;
  loaded_.stage("schedule", {"train.length"},
                [&] { Schedule(config().schedule, optimizer_->base_rate(), {}, config().train.length); });
}

void Experiment::prepare_norms(const Start& start) {
  const Model& network = *model().object();
  if (optimizer_->options().freeze_statistics) frozen_norms_ = fix_frozen_statistics(network);
  if (config().eval.precise_bn && live_batch_norms(network).empty())
    loaded_.reject("eval.precise_bn",
                   "the model has no batch norm that learns its statistics; remove the key");
  if (!config().train.sync_bn || planned_ranks() == 1 || start.resumed != nullptr) return;
  for (const auto& [name, norm] : torch_batch_norms(network)) {
    if (std::ranges::count(frozen_norms_, norm) > 0) continue;
    return loaded_.reject("train.sync_bn",
                          concat("SyncBN cannot reach the torch::nn batch norm '", name,
                                 "', so results would depend on the number of ranks; build it as a "
                                 "dtengine::BatchNorm, or set train.sync_bn=false"));
  }
}

void Experiment::enter_training_mode() const {
  if (!model().object()->is_training()) model().call(&Model::train, true);
  for (const auto& norm : frozen_norms_) norm->eval();
}

/// What would otherwise only show at the first evaluation, hours later, shows on a few samples now.
void Experiment::try_out() {
  if (order_) {
    loaded_.stage("data.train", {}, [&] {
      const Range first{.last = std::min(kTrialSamples, data_.train->info().size)};
      Loader loader(*data_.train, evaluation_requests(first, config().data.batch_size), train_feed().loading);
      require_tolerable(gather_bad_samples({}, loader.next().value_or(LoadedBatch()).bad_samples), {},
                        *data_.train, config().data.skip_bad);
    });
  }
  if (data_.val) {
    loaded_.stage("data.val", {}, [&] {
      const auto trial = evaluator_->run(
          Job(), network_, feed(*data_.val),
          {.count = std::min(kTrialSamples, data_.val->info().size), .batch_size = eval_batch_size()});
      require_tolerable(trial.value_or(Evaluation()).bad_samples, {}, *data_.val, config().data.skip_bad);
    });
  }
}

void Experiment::connect_ranks() {
  const Model& model = *network_.model.object();
  ranks_ = job_.new_group(device_->torch_device(), Job::Scope::kAllRanks);
  broadcast_weights(ranks_, model);
  if (config().purpose != Purpose::kTraining) return;

  job_.together("set-up", [&] {
    exchange_ = std::make_unique<StepExchange>(ranks_, model, network_.traits.averaged_buffers);
  });
  if (!config().train.sync_bn || !ranks_.is_connected()) return;
  // When ranks use different parameters, their gradient buckets fill at different points among the norms'
  // sums. Gloo takes that with a group for each. NCCL needs one order on all ranks, even across groups.
  const bool is_by_machine = config().train.sync_bn_over == "machine";
  const Group group = device_->is_gpu() && !is_by_machine
                          ? ranks_
                          : job_.new_group(device_->torch_device(),
                                           is_by_machine ? Job::Scope::kThisMachine : Job::Scope::kAllRanks);
  const int shared = synchronize_batch_norms(model, group, network_.traits.skippable_modules);
  sums_gradients_late_ = device_->is_gpu() && shared > 0;
}

Feed Experiment::feed(const SampleSource& source) const {
  const DataOptions& data = config().data;
  // On a CPU, computing takes far longer than loading, and both need the same cores.
  const int usual_workers =
      device_->is_gpu() ? std::clamp(device_->threads(), 4, 16) : std::max(device_->threads() / 2, 1);
  return {.source = source,
          .device = *device_,
          .normalize = *normalizer_,
          .loading = {.workers = data.workers.count.value_or(usual_workers),
                      .prefetch = data.prefetch * config().train.accumulate,
                      .size_divisor = network_.traits.size_divisor,
                      .gpu = device_->is_gpu() ? std::optional(device_->torch_device()) : std::nullopt}};
}

int64_t Experiment::eval_batch_size() const {
  return config().eval.batch_size.value_or(
      std::max(config().data.batch_size / config().train.accumulate / job_.size(), 1));
}

}  // namespace dtengine
