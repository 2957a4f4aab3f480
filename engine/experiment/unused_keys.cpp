#include "engine/experiment/unused_keys.h"

#include <algorithm>
#include <array>

#include "engine/config/compose.h"
#include "engine/config/difference.h"
#include "engine/config/stored.h"
#include "engine/plugins/loader.h"

namespace dtengine {
namespace {

constexpr std::array kOnlyInTraining = {"output_dir",       "loss_scaling",
                                        "distill",          "optimizer",
                                        "schedule",         "train",
                                        "checkpoint",       "mlflow",
                                        "data.fast_decode", "data.train.sampler",
                                        "eval.every",       "eval.monitor",
                                        "eval.stop_at",     "data.train.transforms",
                                        "eval.patience",    "eval.min_delta",
                                        "eval.precise_bn"};
constexpr std::array kOnlyInScoring = {"eval.metrics",    "loss",
                                       "data.skip_bad",   "data.val.allow_overlap",
                                       "data.val.copies", "data.val.match_classes"};
constexpr std::array kOnlyWithBatches = {"eval.batch_size", "data.batch_size", "data.cache_mb"};

bool has_override(const Value* value) {
  return value != nullptr && !value->is_null() &&
         (value->children.empty() ? value->place.source == kCommandLine
                                  : std::ranges::any_of(value->children, [](const Value& child) {
                                      return has_override(&child);
                                    }));
}

class UnusedKeys {
 public:
  UnusedKeys(LoadedConfig& loaded, const Start& start)
      : loaded_(loaded), start_(start), resolved_(loaded.config.resolved()), defaults_(Config().resolved()) {}

  /// A config file describes training too, but an override of a trained model is meant for this command.
  void check_overrides_of_trained_model() const {
    const Config& config = loaded_.config;
    const auto refuse_all = [&](const auto& keys, const char* reason) {
      for (const char* key : keys) {
        if (is_overridden(key)) loaded_.reject(key, reason);
      }
    };
    refuse_all(kOnlyInTraining, "it has an effect only in training; remove it");
    if (config.purpose == Purpose::kEvaluation && !is_overridden("data.val.dataset") &&
        overrides_training_option())
      loaded_.reject("data.train.dataset",
                     "`eval` scores the validation data; change data.val.dataset instead");
    if (config.purpose != Purpose::kInference || loaded_.use == Use::kCosts) return;
    refuse_all(kOnlyInScoring, "it has an effect only in `run` and `eval`; remove it");
    refuse_all(kOnlyWithBatches, "this command computes one image at a time; remove it");
  }

  void check_training() const {
    const Config& config = loaded_.config;
    if (leaves_validation_open(loaded_)) {
      for (const char* key : {"eval.every", "eval.batch_size", "eval.metrics", "eval.monitor"}) {
        refuse_if_set(
            key,
            "nothing is evaluated; add data.val.dataset, or data.train.dataset.val_share=0.2, or remove "
            "this key");
      }
    }
    if (!config.eval.patience)
      refuse_if_set("eval.min_delta",
                    "it has an effect only in early stopping; add eval.patience, or remove it");
  }

  void check_options(const std::string& key, const SampleSource* source) const {
    if (source == nullptr) return;
    for (const auto& [name, reason] : source->info().unused_options) {
      if (is_new_choice(child_key(key, name))) loaded_.reject(child_key(key, name), reason);
    }
  }

  /// A rejected library may have been meant to replace a built-in component, which would then run in its
  /// place.
  void check_libraries() const {
    std::set<fs::path> listed;
    if (place_of(loaded_.tree, "plugin_paths").author == Place::Author::kUser ||
        is_overridden("plugin_paths")) {
      for (const fs::path& path : loaded_.config.plugin_paths) {
        for (const fs::path& library : libraries_at(path)) listed.insert(library);
      }
    }
    std::set<std::string> names;
    for (const auto& [key, text] : flattened(resolved_)) {
      if (key.ends_with(".name")) names.insert(text);
    }
    for (const auto& [library, reason] : loaded_.registry.rejections()) {
      if (listed.contains(library) || names.contains(fs::path(library).stem())) {
        loaded_.reject("plugin_paths", concat(display_path(library), " is rejected: ", reason,
                                              ". Mend the library, or remove it from the paths of plugins"));
      }
    }
  }

 private:
  bool is_overridden(const std::string& key) const { return has_override(find_key(loaded_.tree, key)); }

  /// Its place does not count, since that keeps outputs away from data that has moved.
  bool overrides_training_option() const {
    return std::ranges::any_of(find_key(resolved_, "data.train.dataset")->children, [&](const Value& option) {
      return option.key != "name" && paths_in(option).empty() &&
             is_overridden("data.train.dataset." + option.key);
    });
  }

  /// Whether the user wrote the key, and not with the value that a resumed run started with.
  bool is_new_choice(const std::string& key) const {
    const Value* given = find_key(loaded_.tree, key);
    if (given == nullptr || given->is_null() || given->place.author != Place::Author::kUser) return false;
    return start_.resumed == nullptr || differs(key, start_.resumed->config);
  }

  bool differs(const std::string& key, const Value& other) const {
    const Value* own = find_key(resolved_, key);
    const Value* others = find_key(other, key);
    return own != nullptr && (others == nullptr || own->summary() != others->summary());
  }

  /// A copy of a run's config spells out the defaults, which are no choice.
  void refuse_if_set(const std::string& key, const char* reason) const {
    if (is_new_choice(key) && differs(key, defaults_)) loaded_.reject(key, reason);
  }

  LoadedConfig& loaded_;
  const Start& start_;
  Value resolved_;
  Value defaults_;
};

}  // namespace

void refuse_unused_keys(LoadedConfig& loaded, const Start& start, const Datasets& data) {
  // With a mistake in the config, some of its values are not what the user meant.
  if (loaded.problems.count() > 0) return;
  const UnusedKeys keys(loaded, start);
  if (loaded.config.purpose == Purpose::kTraining) {
    if (loaded.use != Use::kCosts) keys.check_training();
  } else if (start.is_trained || loaded.tree.place.source == kCommandLine) {
    keys.check_overrides_of_trained_model();
  }
  keys.check_options("data.train.dataset", data.train.get());
  keys.check_options("data.val.dataset", data.val.get());
  keys.check_libraries();
}

}  // namespace dtengine
