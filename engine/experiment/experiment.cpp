#include "engine/experiment/experiment.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/distributed/step_exchange.h"
#include "engine/experiment/held_out.h"
#include "engine/experiment/rank_agreement.h"
#include "engine/experiment/unused_keys.h"

namespace dtengine {
namespace {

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

Experiment::Experiment(const Job& job, LoadedConfig loaded, Start given, const Experiment* host)
    : job_(job), loaded_(std::move(loaded)), resumes_(given.resumed != nullptr) {
  Start start;
  job.together("set-up", [&] {
    device_ = host != nullptr ? host->device_ : open_device(loaded_, job.machine_share());
    if (host == nullptr) {
      device_->interrupt_waits_with([&job] { job.require_alive(); });
      if (config().train.cuda_graphs && device_->is_gpu()) device_->leave_default_stream();
    }
    start = open_start(loaded_, std::move(given));
    if (start.weights) step_of_weights_ = start.weights->step;
    data_ = open_datasets(loaded_, start);
    if (job.is_root() && config().purpose != Purpose::kInference) check_files(loaded_, data_);
    if (data_.card) {
      card_ = *data_.card;
      loaded_.stage("data.normalize", {}, [&] {
        normalizer_ = std::make_unique<Normalizer>(config().data.normalize, card_.channels, *device_);
      });
    }
    object_limits_ = ObjectLimits(data_.train.get(), data_.val.get(), resumes_);
    object_limits_.fit_model(loaded_);
    build_model(start);
    refuse_unused_keys(loaded_, start, data_);
  });
  trained_samples_ = hold_out_validation(job, loaded_, start, data_);
}

void Experiment::build_model(const Start& start) {
  const Component<Model>& component = config().network.model;
  if (!component.is_found()) return;
  network_ = build_network(loaded_, card_, start);
  if (!model().object()) network_.traits = usual_traits(component.name(), registry());
  const SampleSource* source = data_.train ? data_.train.get() : data_.val.get();
  task_ = choose_task(loaded_, task_context(network_, card_, component.shared().num_classes),
                      source != nullptr ? &source->info() : nullptr, start);
  if (!model().object()) return;
  device_->place(*model().object());
  if (!task_.plugin.object() || config().purpose == Purpose::kInference) return;
  fit_data("data.train.dataset", data_.train.get());
  fit_data("data.val.dataset", data_.val.get());
}

void Experiment::fit_data(const std::string& key, SampleSource* source) {
  if (source == nullptr) return;
  loaded_.stage(key, {}, [&] { task_.plugin.call(&Task::check, source->info()); });
  if (!network_.traits.needs_masks) source->drop_masks();
  for (const std::string& name : task_.traits.ignored_fields) source->drop_field(name);
}

ProcessGroup Experiment::connect_ranks() const {
  for (const auto& [library, reason] : registry().rejections())
    spdlog::warn("rejected {}: {}", library, reason);
  require_same_experiment(*this, {{"training", data_.train.get()}, {"validation", data_.val.get()}});
  ProcessGroup ranks = job_.new_group(device_->torch_device(), Job::Scope::kAllRanks);
  broadcast_weights(ranks, *model().object());
  return ranks;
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

}  // namespace dtengine
