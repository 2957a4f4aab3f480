#include <spdlog/fmt/fmt.h>

#include <cmath>
#include <set>

#include "engine/config/yaml.h"
#include "engine/contracts/kinds.h"
#include "engine/model/weights.h"
#include "engine/model/weights_source.h"
#include "engine/train/checkpointer.h"
#include "engine/train/prediction.h"
#include "engine/train/stepper.h"
#include "engine/util/temporary_folder.h"

namespace dtengine {
namespace {

constexpr int kUsualImageSide = 64;

/// A few steps of a real run, through the engine's own stepper and checkpointer.
class TrialRun {
 public:
  TrialRun(const Value& config, const RunFolder& folder, const std::vector<std::string>& overrides = {},
           const std::optional<SavedWeights>& trained = std::nullopt)
      : experiment_(job_, load_config({.tree = config}, overrides, Purpose::kTraining),
                    {.weights = trained, .is_trained = trained.has_value()}),
        checkpointer_(experiment_, folder),
        state_{.timeline = {.batches_per_epoch = experiment_.order().batches_per_epoch()}} {
    make_folder(folder.checkpoints());
    if (const auto saved = SavedRun::find(folder, experiment_.registry())) {
      checkpointer_.restore(*saved);
      state_ = saved->state;
    }
  }

  void train(int steps) {
    Stepper stepper(experiment_, state_.timeline, state_.step);
    for (int i = 0; i < steps; ++i, ++state_.step) {
      stepper.load();
      demand(stepper.bad_samples().empty(), "the made-up data cannot be loaded");
      stepper.step();
      check_step(stepper.take_reports(/*including_latest=*/true).back().values);
    }
  }

  void save() const {
    checkpointer_.save(state_);
    checkpointer_.save_final(state_.step);
  }

  NamedTensors weights() const { return snapshot(weights_of(*experiment_.model().object())); }

  /// In evaluation mode. An untrained detector may find nothing, so the losses count too.
  NamedTensors outputs() const {
    const Feed feed = experiment_.train_feed();
    Loader loader(feed.source, evaluation_requests({.last = 2}, 2), feed.loading);
    const Batch batch = feed.normalize(loader.next().value_or(LoadedBatch()).batch);
    seed_generators(Rng(0));
    const Predictions predictions = predict(experiment_.network(), batch, feed.device);
    NamedTensors outputs = {{"logits", predictions.logits}};
    for (size_t i = 0; i < predictions.instances.size(); ++i) {
      const Instances& found = predictions.instances[i];
      add_with_prefix(outputs, concat("image ", i, "'s "),
                      {{"boxes", found.boxes},
                       {"labels", found.labels},
                       {"scores", found.scores},
                       {"masks", found.masks}});
    }
    std::erase_if(outputs, [](const auto& output) { return !output.second.defined(); });
    demand(!outputs.empty(), "`predict` gives neither logits nor instances");
    if (const auto name = first_not_finite(outputs))
      throw Error("its predicted " + *name + " are not finite");
    outputs.merge(experiment_.model().call(&Model::losses, batch).losses);
    return outputs;
  }

 private:
  void check_step(const Scores& values) {
    std::set<std::string> names;
    for (const auto& [name, value] : values) {
      demand(std::isfinite(value), "'", name, "' is ", value, " at step ", state_.step + 1);
      names.insert(name);
    }
    demand(loss_names_.empty() || names == loss_names_, "the names of its losses differ between batches");
    loss_names_ = names;

    bool learns = false;
    for (const auto& item : experiment_.model().object()->named_parameters()) {
      const at::Tensor& gradient = item.value().grad();
      if (!gradient.defined()) continue;
      demand(gradient.isfinite().all().item<bool>(), "the gradient of '", item.key(), "' is not finite");
      learns = learns || gradient.any().item<bool>();
    }
    demand(learns, "no registered parameter gets a gradient");
  }

  Job job_;
  Experiment experiment_;
  Checkpointer checkpointer_;
  RunState state_;
  std::set<std::string> loss_names_;
};

void require_same_bits(const NamedTensors& actual, const NamedTensors& expected, const char* advice) {
  for (const auto& [name, tensor] : expected)
    demand(actual.contains(name) && actual.at(name).equal(tensor), "'", name, "' differs; ", advice);
}

void check_training(const Value& config) {
  const TemporaryFolder folder;
  TrialRun(config, RunFolder(folder.path())).train(3);
}

/// With another seed, as when a weights file is used without its config.
void check_reloading(const Value& config) {
  const TemporaryFolder folder;
  const RunFolder first(folder.path() / "first");
  TrialRun trained(config, first);
  trained.train(1);
  trained.save();
  const TrialRun reloaded(config, RunFolder(folder.path() / "second"), {"seed=1"},
                          read_weights_file(first.final_weights()));
  require_same_bits(reloaded.outputs(), trained.outputs(),
                    "register every tensor, and give any other random choice in `structure`");
}

void check_resuming(const Value& config) {
  const TemporaryFolder folder;
  TrialRun unbroken(config, RunFolder(folder.path()));
  unbroken.train(1);
  unbroken.save();
  unbroken.train(2);
  TrialRun resumed(config, RunFolder(folder.path()));
  resumed.train(2);
  require_same_bits(
      resumed.weights(), unbroken.weights(),
      "keep all that training changes in parameters or buffers, and draw from LibTorch's generator");
}

Value trial_config(const Component<Model>& model, const Registry& registry, const std::string& library,
                   std::optional<int> image_side) {
  const Value options = model.write();
  const Value* own_size = options.find("size");
  const std::string size = !image_side && own_size != nullptr && !own_size->is_null()
                               ? own_size->summary()
                               : std::to_string(image_side.value_or(kUsualImageSide));
  const ModelTraits traits =
      Assembly(model, {.registry = registry, .num_classes = 3}, nullptr).network().traits;
  const bool detects = traits.needs_objects || traits.size_divisor;
  const std::string dataset =
      fmt::format("{{name: {}, size: {}, length: 16}}", detects ? "scenes" : "synthetic, classes: 3", size);

  Problems problems;
  Value config =
      parse_yaml(concat("{device: cpu, threads: 1, data: {batch_size: 2, train: {dataset: ", dataset, "}},",
                        " optimizer: {name: sgd, lr: 1e-5, momentum: 0.9}, train: {length: 3 steps}}"),
                 {.source = "the trial run", .folder = fs::current_path()}, problems);
  config.set("model", options);
  config.set("plugin_paths", Value::string(fs::absolute(library)));
  return config;
}

}  // namespace

Contract model_contract(const Component<Model>& model, const Registry& registry, const std::string& library,
                        std::optional<int> image_side) {
  const auto config = [=, &registry] { return trial_config(model, registry, library, image_side); };
  return {{"its losses and gradients are finite", [=] { check_training(config()); }},
          {"saved and reloaded, it computes the same", [=] { check_reloading(config()); }},
          {"it resumes to the bit", [=] { check_resuming(config()); }}};
}

}  // namespace dtengine
