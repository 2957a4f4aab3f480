#include "engine/experiment/load_model.h"

#include <spdlog/spdlog.h>

#include "engine/experiment/class_choice.h"
#include "engine/experiment/object_limits.h"
#include "engine/model/skipped_initialization.h"
#include "engine/model/weights.h"

namespace dtengine {
namespace {

/// The traits of the model with its default options, so that a mistake in an option does not hide one in a
/// target.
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

/// The network has no model if that cannot be built. With `expects_all_weights`, no first weights are drawn,
/// unless it turns out that some of them stay.
Network build_network(ConfigDraft& draft, const ModelMetadata& metadata, const ModelSource& model_source,
                      bool expects_all_weights) {
  const ModelOptions& options = draft.config.network;
  const auto data_classes = static_cast<int>(metadata.class_names.size());
  const int num_classes = options.model.shared().num_classes.value_or(std::max(data_classes, 1));
  draft.problems.attempt("model.num_classes", {}, [&] {
    if (num_classes >= data_classes) return;
    throw InputError(concat(num_classes, " is fewer than the ", data_classes, " classes of the data (",
                            join(metadata.class_names, 4), "); remove the key, or raise it"));
  });

  const Rng rng(draft.config.seed);
  std::optional<ModelBuilder> assembly;
  const auto assemble = [&] {
    assembly.emplace(options.model,
                     ModelBuilderContext{
                         .registry = draft.registry,
                         .metadata = metadata,
                         .num_classes = num_classes,
                         .rng = rng.fork("model"),
                         .fits_heads = !model_source.is_trained,
                         .began_from_parts = model_source.resumed != nullptr && options.start().text.empty(),
                         .is_for_training = draft.config.for_training,
                         .part_weights = &model_source.parts},
                     model_source.weights ? &*model_source.weights : nullptr);
    return weights_of(*assembly->network().model.object());
  };
  draft.problems.attempt("model", {}, [&] {
    seed_generators(rng.fork("initial weights"));
    if (expects_all_weights && builds_without_draws(assemble)) return;
    expects_all_weights = false;
    seed_generators(rng.fork("initial weights"));
    assemble();
  });
  if (!assembly) return {};

  size_t inserted = 0;
  if (model_source.weights && data_classes > 0) {
    inserted = options.blocks.size();  // After a failure, there is no telling which are in.
    draft.problems.attempt(model_source.is_trained ? "model" : "weights", {"blocks"},
                           [&] { inserted = assembly->load(options.blocks); });
  }
  if (expects_all_weights && !assembly->network().untrained.empty() && draft.problems.count() == 0) {
    assembly.reset();
    return build_network(draft, metadata, model_source, /*expects_all_weights=*/false);
  }
  for (size_t i = inserted; i < options.blocks.size(); ++i)
    draft.problems.attempt(concat("blocks.", i), {}, [&] { assembly->insert(options.blocks[i]); });
  if (model_source.weights && !model_source.is_trained && !draft.problems.affect("weights"))
    spdlog::info("the weights are loaded from {}", display_path(public_address(options.start().text)));
  for (const std::string& line : assembly->log()) spdlog::info("{}", line);
  if (assembly->network().traits.size_divisor) Device::expect_varying_shapes();
  return assembly->network();
}

}  // namespace

LoadedModel load_model(ConfigDraft& draft, const ModelSource& model_source, const Datasets& data,
                       const Device& device) {
  const Component<Model>& component = draft.config.network.model;
  if (!component.is_found()) return {};
  fit_model_limits(draft, model_source, data);
  const ModelMetadata metadata = data.metadata.value_or(ModelMetadata());
  const bool expects_all_weights =
      model_source.weights && !metadata.class_names.empty() && !draft.config.for_training;
  LoadedModel model{.network = build_network(draft, metadata, model_source, expects_all_weights)};
  const std::shared_ptr<Model>& module = model.network.model.object();
  if (!module) model.network.traits = usual_traits(component.name(), draft.registry);
  const SampleSource* source = data.train ? data.train.get() : data.val.get();
  model.task = choose_task(draft, task_context(model.network, metadata, stated_classes(draft.config)),
                           source != nullptr ? &source->info() : nullptr, model_source);
  if (module) device.place(*module);
  return model;
}

void fit_data_to_model(ConfigDraft& draft, const LoadedModel& model, const Datasets& data) {
  if (!model.network.model.object() || !model.task.plugin.object()) return;
  for (SampleSource* source : {data.train.get(), data.val.get()}) {
    if (source == nullptr) continue;
    draft.problems.attempt(dataset_key(source->split()), {},
                           [&] { model.task.plugin.call(&Task::check, source->info()); });
    if (!model.network.traits.needs_masks) source->drop_masks();
    for (const std::string& name : model.task.traits.ignored_fields) source->drop_field(name);
  }
}

void require_trained(ConfigDraft& draft, const Network& network) {
  if (network.untrained.empty() || draft.problems.count() > 0) return;
  const std::optional<int> by_id = network.traits.heads.classes_if_by_id;
  const std::string remedy =
      by_id && !network.checksums.empty()
          ? concat("for a head of COCO's category ids, set model.num_classes=", *by_id)
          : "to use a run, give its folder, such as " + display_path(draft.config.output_dir);
  draft.problems.reject("weights", concat(network.untrained, ". Its results would be random; ", remedy,
                                          ", or add --allow-untrained"));
}

}  // namespace dtengine
