#include "engine/train/checkpointer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/config/yaml.h"
#include "engine/model/weights.h"
#include "engine/train/target.h"

namespace dtengine {
namespace {

constexpr const char* kOptimizerPrefix = "optimizer/";
constexpr const char* kBestPrefix = "best/";
constexpr const char* kTrainData = "train_data";
constexpr const char* kValData = "val_data";

std::string changes_text(const std::vector<Difference>& changes) {
  std::string text;
  for (const Difference& change : changes)
    text += concat("\n  ", change.key, ": ", change.before, " -> ", change.after);
  return text;
}

/// Whether scores from before this change can be compared with those after it.
bool keeps_scores_comparable(const Difference& change) {
  return std::ranges::none_of(
      std::array{"data.val", kValData, "eval.metrics", "eval.monitor", "eval.precise_bn"},
      [&](const char* key) { return change.key.starts_with(key); });
}

}  // namespace

Checkpointer::Checkpointer(const Experiment& experiment, RunFolder folder)
    : experiment_(experiment),
      folder_(std::move(folder)),
      store_(folder_.checkpoints()),
      resolved_config_(experiment.config().resolved()),
      inference_config_(inference_config(resolved_config_)),
      data_fingerprints_{
          {kTrainData, experiment.train_feed().source.fingerprint()},
          {kValData, experiment.val_data() != nullptr ? experiment.val_data()->fingerprint() : "none"}} {}

Checkpointer::Start Checkpointer::restore(bool allow_changes) {
  const int64_t batches_per_epoch = experiment_.order().batches_per_epoch();
  const auto found = store_.load_newest();
  if (!found) {
    if (fs::exists(folder_.final_weights())) {
      throw InputError(display_path(folder_.path()) +
                       " has final weights but no checkpoint to go on from; "
                       "use --restart, which moves it aside, or set output_dir to a new folder");
    }
    return {.state = {.timeline = {.batches_per_epoch = batches_per_epoch}}};
  }
  const TensorFile& checkpoint = found->content;

  const std::vector<Difference> changes = changes_since(checkpoint);
  if (!changes.empty() && !allow_changes) {
    throw InputError(concat("the run in ", display_path(folder_.path()),
                            " was made with other settings:", changes_text(changes),
                            "\nAdd --allow-changes to go on with the new ones, or --restart to start again, "
                            "or set another output_dir."));
  }
  if (!changes.empty()) spdlog::warn("going on with changed settings:{}", changes_text(changes));
  if (const std::string& device = checkpoint.metadata.at("device"); device != experiment_.hardware()) {
    spdlog::warn(
        "the checkpoint was made on '{}'; sums may round differently here, so not every bit will repeat",
        device);
  }

  try {
    if (SavedWeights::from_file(checkpoint).structures != experiment_.network().structures)
      throw InputError("the model's structure, such as its graph, is not the one that was saved");
    load_weights(*experiment_.model().object(), with_prefix(checkpoint.tensors, kModelPrefix));
  } catch (...) {
    rethrow_with_context("cannot go on from " + display_path(found->path) + " (--restart starts again)");
  }
  NamedTensors saved_state = with_prefix(checkpoint.tensors, kOptimizerPrefix);
  if (std::ranges::any_of(changes,
                          [](const Difference& change) { return change.key == "loss_scaling.scale"; })) {
    saved_state.erase("loss_scale");  // Or the saved scale would override the one now asked for.
  }
  restore_optimizer(saved_state);
  restore_average(with_prefix(checkpoint.tensors, kAveragePrefix));

  RunState state = RunState::from_text(checkpoint.metadata.at("state"));
  state.timeline = state.timeline.rescaled(state.step, batches_per_epoch);
  if (!std::ranges::all_of(changes, keeps_scores_comparable)) {
    spdlog::warn(
        "earlier scores cannot be compared with new ones, so the best so far and patience start again");
    state.standing = {};
    best_is_void_ = true;
  }
  if (state.standing.best) {
    best_weights_ = with_prefix(checkpoint.tensors, kBestPrefix);
    if (best_weights_.empty()) best_weights_ = with_prefix(checkpoint.tensors, kModelPrefix);
  }
  for (const Difference& change : changes) {  // Their indices no longer mean the same samples.
    if (change.key == kTrainData) state.skipped_in_training.clear();
    if (change.key == kValData) state.skipped_in_validation.clear();
  }
  const std::string identity =
      concat("step ", state.step, " (checksum ", checkpoint.metadata.at("crc32c"), ")");
  return {.state = std::move(state), .identity = identity, .changed = !changes.empty()};
}

void Checkpointer::rewind_folder(const RunState& state) const {
  if (!experiment_.job().is_root()) return;
  fs::remove(folder_.result());
  fs::remove(folder_.report());
  // The checkpoint has them, and commands would prefer them to newer ones.
  fs::remove(folder_.final_weights());
  store_.tidy(state.step);
  write_atomically(folder_.config(), yaml_text(resolved_config_));
  if (state.standing.best) {
    write_safetensors(folder_.best_weights(), weights_file(best_weights_, state.standing.best->step));
  } else if (best_is_void_ && fs::exists(folder_.best_weights())) {
    // They were judged by other scores, so --best must not give them.
    fs::rename(folder_.best_weights(), folder_.path() / "earlier_best.safetensors");
  }
}

void Checkpointer::save(const RunState& state) const {
  if (!experiment_.job().is_root()) return;
  TensorFile checkpoint = weights_file({}, state.step);
  add_with_prefix(checkpoint.tensors, kModelPrefix, weights_of(*experiment_.model().object()));
  add_with_prefix(checkpoint.tensors, kOptimizerPrefix, optimizer_state());
  if (const WeightAverage* average = experiment_.weight_average())
    add_with_prefix(checkpoint.tensors, kAveragePrefix, average->state());
  if (const auto name = first_not_finite(checkpoint.tensors)) {
    throw Error(concat(*name, " is not finite after step ", state.step,
                       ", so no checkpoint is saved and earlier ones are "
                       "intact. Try a lower optimizer.lr, a warmup or optimizer.clip_norm"));
  }
  if (!best_is_current(state)) add_with_prefix(checkpoint.tensors, kBestPrefix, best_weights_);

  checkpoint.metadata.insert(data_fingerprints_.begin(), data_fingerprints_.end());
  checkpoint.metadata["state"] = json_text(state.to_json());
  checkpoint.metadata["run_config"] = yaml_text(resolved_config_);
  checkpoint.metadata["device"] = experiment_.hardware();
  store_.save(state.step, std::move(checkpoint), experiment_.config().checkpoint.keep);
}

void Checkpointer::save_best(NamedTensors weights, int64_t step) {
  if (!experiment_.job().is_root()) return;
  best_weights_ = std::move(weights);
  write_safetensors(folder_.best_weights(), weights_file(best_weights_, step));
}

void Checkpointer::save_final(int64_t step) const {
  if (!experiment_.job().is_root()) return;
  write_safetensors(folder_.final_weights(), weights_file(weights_of(*experiment_.model().object()), step));
}

std::vector<Difference> Checkpointer::changes_since(const TensorFile& checkpoint) const {
  auto changes = differences(resolve_again(checkpoint.metadata.at("run_config"), experiment_.registry()),
                             resolved_config_);
  for (const auto& [key, fingerprint] : data_fingerprints_) {
    const std::string& before = checkpoint.metadata.at(key);
    if (before != fingerprint) changes.push_back({.key = key, .before = before, .after = fingerprint});
  }
  return changes;
}

NamedTensors Checkpointer::optimizer_state() const {
  NamedTensors state = experiment_.optimizer().state();
  if (const LossScaler* scaler = experiment_.loss_scaler()) state.merge(scaler->state());
  return state;
}

bool Checkpointer::best_is_current(const RunState& state) const {
  return state.standing.best && state.standing.best->step == state.step &&
         experiment_.weight_average() == nullptr && !experiment_.config().eval.precise_bn;
}

void Checkpointer::restore_average(const NamedTensors& saved) const {
  const WeightAverage* average = experiment_.weight_average();
  if (average == nullptr) return;
  average->reset();  // For a run that had none so far.
  for (const auto& [name, tensor] : saved) average->state().at(name).copy_(tensor);
}

void Checkpointer::restore_optimizer(const NamedTensors& saved) const {
  std::vector<std::string> fresh;
  for (const auto& [name, tensor] : optimizer_state()) {
    if (saved.contains(name)) {
      tensor.copy_(saved.at(name));
    } else {
      fresh.push_back(name);
    }
  }
  if (!fresh.empty())
    spdlog::warn("optimizer state that the checkpoint lacks starts afresh: {}", join(fresh, 3));
}

TensorFile Checkpointer::weights_file(NamedTensors tensors, int64_t step) const {
  return SavedWeights{.tensors = std::move(tensors),
                      .card = experiment_.card(),
                      .step = step,
                      .config = inference_config_,
                      .structures = experiment_.network().structures}
      .to_file();
}

}  // namespace dtengine
