#include "engine/train/experiment.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/distributed/sync_batch_norm.h"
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

Experiment::Experiment(const Job& job, LoadedConfig loaded, const std::optional<TrainedWeights>& trained)
    : job_(job), loaded_(std::move(loaded)) {
  const bool for_training = config().purpose == Purpose::kTraining;
  job.together("set-up", [&] {
    open_device();
    open_data(trained);
    build_model(trained);
    prepare_evaluation();
    if (for_training) prepare_training();
    loaded_.problems.throw_if_any();
    try_out();
    loaded_.problems.throw_if_any();
  });
  for (const auto& [library, reason] : registry().rejections())
    spdlog::warn("rejected {}: {}", library, reason);
  require_same_experiment(*this, {{"training", train_data_.get()}, {"validation", val_data_.get()}});
  connect_ranks();
}

std::optional<Evaluation> Experiment::evaluate() const {
  seed_generators(rng().fork("evaluation"));
  return evaluator_->run(job_, model_, feed(*val_data_), val_data_->info().size, eval_batch_size());
}

void Experiment::stage(const std::string& key, std::initializer_list<const char*> needs,
                       const std::function<void()>& build) {
  const Problems& problems = loaded_.problems;
  if (problems.affect(key) ||
      std::ranges::any_of(needs, [&](const char* need) { return problems.affect(need); }))
    return;
  try {
    build();
  } catch (const Error& error) {
    loaded_.reject(key, error.what());
  }
}

void Experiment::open_device() {
  stage("device", {"precision", "kernels", "threads"},
        [&] { device_ = std::make_unique<Device>(config().device, job_.machine_share()); });
  // A config with problems is still built as far as it can be, to find the others.
  if (!device_) device_ = std::make_unique<Device>(DeviceOptions{.device = "cpu"});
}

void Experiment::open_data(const std::optional<TrainedWeights>& trained) {
  const DataOptions& data = config().data;
  const bool for_training = config().purpose == Purpose::kTraining;
  if (data.train.dataset.is_valid() && (for_training || !trained)) {
    stage("data.train.dataset", {}, [&] { train_data_ = std::make_unique<SampleSource>(data.train); });
  }
  if (data.val.dataset.is_valid() || !for_training) {
    stage("data.val.dataset", {}, [&] {
      if (!data.val.dataset.is_valid()) {
        throw InputError(
            "missing; give the data to evaluate on, as in 'data.val.dataset={name: image_folder, root: "
            "DIR}'");
      }
      val_data_ = std::make_unique<SampleSource>(data.val);
    });
  }

  const SampleSource* defining = train_data_ || for_training ? train_data_.get() : val_data_.get();
  if (trained) {
    card_ = trained->card;
  } else if (defining != nullptr) {
    card_ = {.class_names = defining->info().class_names, .channels = defining->info().channels};
  } else {
    return;
  }
  const std::map<std::string, SampleSource*> splits = {{"data.train.dataset", train_data_.get()},
                                                       {"data.val.dataset", val_data_.get()}};
  for (const auto& split : splits) {
    SampleSource* source = split.second;
    if (source == nullptr) continue;
    stage(split.first, {}, [&] {
      if (source->info().channels != card_.channels) {
        throw InputError(concat("its images have ", source->info().channels,
                                " channels, but the model is trained on ", card_.channels,
                                "; use data of the same kind"));
      }
      source->use_classes(card_.class_names);
    });
  }
  stage("data.normalize", {},
        [&] { normalizer_ = std::make_unique<Normalizer>(data.normalize, card_.channels, *device_); });
}

void Experiment::build_model(const std::optional<TrainedWeights>& trained) {
  const ModelOptions& options = config().network;
  if (!options.model.is_found()) return;
  const auto data_classes = static_cast<int>(card_.class_names.size());
  const int num_classes = options.model.shared().num_classes.value_or(std::max(data_classes, 1));
  stage("model.num_classes", {}, [&] {
    if (num_classes >= data_classes) return;
    throw InputError(concat(num_classes, " is fewer than the ", data_classes, " classes of the data (",
                            join(card_.class_names, 4), "); remove the key, or raise it"));
  });
  stage("model", {}, [&] {
    seed_generators(rng().fork("initial weights"));
    model_ = options.model.build(
        {.num_classes = num_classes, .in_channels = card_.channels, .rng = rng().fork("model")});
    traits_ = model_.call(&Model::traits);
  });
  if (!model_.object()) {
    traits_ = usual_traits(options.model.name(), registry());
    return;
  }

  const Model& model = *model_.object();
  const bool starts_from_file = !trained && !options.weights.empty();
  if (starts_from_file) {
    stage("weights", {"model", "data.train.dataset"},
          [&] { load_weights(model, read_safetensors(options.weights).tensors); });
  }
  for (size_t i = 0; i < options.blocks.size(); ++i) {
    stage(concat("blocks.", i), {}, [&] { insert_blocks(options.blocks[i], model, starts_from_file); });
  }
  if (trained) stage("model", {"blocks"}, [&] { load_weights(model, trained->tensors); });
  device_->place(*model_.object());
}

void Experiment::prepare_evaluation() {
  EvalOptions& options = loaded_.config.eval;
  const bool evaluates = !config().data.val.dataset.name().empty() || loaded_.problems.affect("data.val");
  if (evaluates) {
    if (options.metrics.empty() && !traits_.default_metric.empty()) {
      options.metrics.emplace_back(traits_.default_metric)
          .read({}, {.problems = loaded_.problems,
                     .registry = registry(),
                     .key = "eval.metrics",
                     .place = loaded_.tree.place});
    }
    // With neither metrics nor a model to name one, the targets cannot be judged.
    if (options.metrics.empty() && !model_.object()) return;
    stage("eval.metrics", {}, [&] {
      evaluator_ =
          std::make_unique<Evaluator>(options.metrics, MetricContext{.class_names = card_.class_names});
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
  stage("train.accumulate", {"data.batch_size"}, [&] {
    const int pieces = config().train.accumulate;
    if (int64_t{pieces} * job_.size() <= data.batch_size) return;
    throw InputError(concat("a batch of ", data.batch_size, " cannot be cut into ", pieces,
                            pieces == 1 ? " piece" : " pieces",
                            job_.size() > 1 ? concat(" on each of ", job_.size(), " ranks") : "",
                            "; data.batch_size is the whole step's, so raise that, or cut it less"));
  });
  stage("data.train.sampler", {"data.train.dataset", "data.batch_size"}, [&] {
    order_ = std::make_unique<TrainingOrder>(data.train.sampler, *train_data_, data.batch_size, rng());
  });
  stage("data.batch_size", {"data.train.dataset", "data.train.sampler"}, [&] {
    if (order_->batches_per_epoch() > 0) return;
    throw InputError(concat(data.batch_size, " is more than the ", order_->epoch_length(),
                            " samples of an epoch, so no step could be taken; lower it"));
  });
  if (!model_.object()) return;
  stage("optimizer", {"blocks"},
        [&] { optimizer_ = std::make_unique<Optimizer>(config().optimizer, *model_.object()); });
  if (device_->compute_type() == at::kHalf) {
    stage("loss_scaling", {}, [&] {
      loss_scaler_ =
          std::make_unique<LossScaler>(config().loss_scaling, *model_.object(), device_->torch_device());
    });
  }
  if (!optimizer_) return;
  stage("schedule", {"train.length"},
        [&] { Schedule(config().schedule, optimizer_->base_rate(), {}, config().train.length); });
}

/// What would otherwise only show at the first evaluation, hours later, shows on a few samples now.
void Experiment::try_out() {
  if (order_) {
    stage("data.train", {}, [&] {
      const Range first{.last = std::min(kTrialSamples, train_data_->info().size)};
      Loader(*train_data_, evaluation_requests(first, config().data.batch_size), train_feed().loading).next();
    });
  }
  if (val_data_) {
    stage("data.val", {}, [&] {
      evaluator_->run(Job(), model_, feed(*val_data_), std::min(kTrialSamples, val_data_->info().size),
                      eval_batch_size());
    });
  }
}

void Experiment::connect_ranks() {
  const Model& model = *model_.object();
  ranks_ = job_.new_group(device_->torch_device(), Job::Scope::kAllRanks);
  broadcast_weights(ranks_, model);
  if (config().purpose != Purpose::kTraining) return;

  job_.together("set-up",
                [&] { exchange_ = std::make_unique<StepExchange>(ranks_, model, traits_.averaged_buffers); });
  if (config().train.sync_bn && ranks_.is_connected()) {
    // A group of its own: when ranks use different parameters, their gradient buckets fill at different
    // points.
    const auto scope =
        config().train.sync_bn_over == "machine" ? Job::Scope::kThisMachine : Job::Scope::kAllRanks;
    synchronize_batch_norms(model, job_.new_group(device_->torch_device(), scope), traits_.skippable_modules);
  }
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
                      .size_divisor = traits_.size_divisor,
                      .pinned = device_->is_gpu()}};
}

int64_t Experiment::eval_batch_size() const {
  return config().eval.batch_size.value_or(
      std::max(config().data.batch_size / config().train.accumulate / job_.size(), 1));
}

}  // namespace dtengine
