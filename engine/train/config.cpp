#include "engine/train/config.h"

#include "engine/config/compose.h"
#include "engine/config/yaml.h"
#include "engine/datasets/builtins.h"
#include "engine/plugins/loader.h"
#include "engine/transforms/builtins.h"
#include "engine/util/files.h"

namespace dtengine {
namespace {

template <class T>
void read_from(const Value& value, T& field, const Registry& registry, Problems& problems) {
  read_option(value, field, {.problems = problems, .registry = registry, .place = value.place});
}

}  // namespace

void TrainOptions::declare(Schema& schema) {
  schema.add("length", length, "how long to train, such as '90 epochs'").required(for_training).above(0);
  schema.add("accumulate", accumulate, "pieces that a batch is computed in, to save memory").at_least(1);
  schema.add("sync_bn", sync_bn, "whether batch norms take their statistics over several ranks");
  schema.add("sync_bn_over", sync_bn_over, "all ranks, or those of each machine")
      .one_of({"ranks", "machine"});
  schema.add("ema", ema, "{decay, warmup}: evaluate and deliver a moving average of the weights");
  schema.add("log_every", log_every, "how often losses are logged").above(0).operational();
  schema.add("time_limit", time_limit, "save and stop after this long; running again goes on")
      .above(0)
      .operational();
}

void Config::declare(Schema& schema) {
  const bool for_training = purpose == Purpose::kTraining;
  data.train.for_training = for_training;
  train.for_training = for_training;

  schema.add("output_dir", output_dir, "the run's folder; by default runs/<the config's name>").operational();
  schema.add("seed", seed, "decides initial weights, order, augmentation and dropout");
  device.declare(schema);
  schema.add("loss_scaling", loss_scaling, "for precision: fp16");
  schema.add("plugin_paths", plugin_paths, "more plugin libraries, or folders of them").operational();
  network.declare(schema);
  schema.add("data", data, "the data");
  schema.add("optimizer", optimizer, "the optimizer, such as {name: sgd, lr: 0.1}").required(for_training);
  schema.add("schedule", schedule, "how the rate changes");
  schema.add("train", train, "the loop");
  schema.add("eval", eval, "evaluation and early exit");
  schema.add("checkpoint", checkpoint, "checkpoints").operational();
  schema.add("distributed", distributed, "ranks").operational();
}

ConfigSource ConfigSource::from_file(const fs::path& path) {
  ConfigSource source{.name = path.stem().string()};
  source.tree = load_config_file(path, source.problems);
  return source;
}

ConfigSource ConfigSource::from_text(const std::string& yaml, const fs::path& origin) {
  ConfigSource source{.name = origin.stem().string()};
  source.tree =
      parse_yaml(yaml, {.source = display_path(origin), .folder = origin.parent_path()}, source.problems);
  return source;
}

void LoadedConfig::reject(const std::string& key, const std::string& message) {
  problems.add(place_of(tree, key), key, message);
}

void LoadedConfig::stage(const std::string& key, std::initializer_list<const char*> needs,
                         const std::function<void()>& build) {
  if (problems.affect(key) ||
      std::ranges::any_of(needs, [&](const char* need) { return problems.affect(need); }))
    return;
  try {
    build();
  } catch (const Error& error) {
    reject(key, error.what());
  }
}

Registry load_registry(const std::vector<fs::path>& plugin_paths) {
  Registry registry;
  register_datasets(registry);
  register_transforms(registry);
  register_optimizers(registry);
  register_schedules(registry);
  load_plugins(plugin_search_path(plugin_paths), registry);
  return registry;
}

LoadedConfig load_config(ConfigSource source, const std::vector<std::string>& overrides, Purpose purpose) {
  LoadedConfig loaded{.tree = std::move(source.tree), .problems = std::move(source.problems)};
  apply_overrides(loaded.tree, overrides, loaded.problems);
  expand_variables(loaded.tree, loaded.problems);

  // The plugins decide what the other keys mean, so this one is read ahead of its turn.
  std::vector<fs::path> plugin_paths;
  Problems reported_below;
  if (const Value* paths = loaded.tree.find("plugin_paths"))
    read_from(*paths, plugin_paths, {}, reported_below);
  loaded.registry = load_registry(plugin_paths);

  loaded.config.purpose = purpose;
  loaded.config.output_dir = fs::current_path() / "runs" / source.name;
  read_from(loaded.tree, loaded.config, loaded.registry, loaded.problems);
  return loaded;
}

Value resolve_again(const std::string& yaml, const Registry& registry) {
  ConfigSource source = ConfigSource::from_text(yaml, "checkpoint");
  expand_variables(source.tree, source.problems);
  Config config;
  read_from(source.tree, config, registry, source.problems);  // What no longer reads will show as a change.
  return config.resolved();
}

}  // namespace dtengine
