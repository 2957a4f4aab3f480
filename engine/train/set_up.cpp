#include "engine/train/set_up.h"

#include <ATen/CPUGeneratorImpl.h>
#include <spdlog/spdlog.h>

#include "engine/data/collate.h"
#include "engine/model/weights_source.h"
#include "engine/train/target.h"
#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

std::unique_ptr<SampleSource> open_split(LoadedConfig& loaded, Split split,
                                         const std::shared_ptr<SampleCache>& cache) {
  const std::string key = split == Split::kTraining ? "data.train" : "data.val";
  std::unique_ptr<SampleSource> source;

  DataOptions options = loaded.config.data;
  try {
    Preprocessor(options, split);  // On its own first, so that a mistake is put down to its key.
  } catch (const Error& error) {
    loaded.reject(key + ".transforms", error.what());
    options.train.transforms.clear();
    options.val.transforms.clear();
  }
  loaded.stage(key + ".dataset", {}, [&] { source = std::make_unique<SampleSource>(options, split, cache); });
  for (const Repair& repair : source ? source->info().repairs : std::vector<Repair>())
    spdlog::warn("{}: {} {}: {}", key, repair.cases.size(), repair.what, join(repair.cases, 3));
  return source;
}

/// That of the first sample that can be loaded.
std::optional<Size> usual_size(const SampleSource* source) {
  for (int64_t index = 0; source != nullptr && index < std::min<int64_t>(source->info().size, 8); ++index) {
    try {
      return source->load(index, Rng(0)).image.size();
    } catch (const Error&) {
      continue;  // It is reported when its turn comes.
    }
  }
  return std::nullopt;
}

/// For a model that is used without its data.
std::optional<ModelCard> card_from_config(LoadedConfig& loaded) {
  const Component<Model>& model = loaded.config.network.model;
  const std::optional<int> classes = model.is_found() ? model.shared().num_classes : std::nullopt;
  if (!classes) {
    if (model.is_found() && loaded.problems.count() == 0)
      loaded.reject("model.num_classes", "missing; without data, nothing says how many classes there are");
    return std::nullopt;
  }
  for (const char* key : {"data.train.dataset", "data.val.dataset"}) {
    for (const std::string& problem : loaded.problems.take(key))
      spdlog::warn("going on without the data: {}", problem);
  }
  ModelCard card{.class_names = numbered_classes(*classes)};
  loaded.stage("data.val.transforms", {}, [&] {
    const Picture blank(Image(card.input_size, card.channels, {}));
    Sample sample;
    Preprocessor(loaded.config.data, Split::kValidation).run(sample, blank, card.channels);
    card.input_size = sample.image.size();
  });
  return card;
}

void adopt_classes(LoadedConfig& loaded, const std::string& key, SampleSource* source,
                   const ModelCard& card) {
  if (source == nullptr) return;
  loaded.stage(key, {}, [&] {
    if (source->info().channels != card.channels) {
      throw InputError(concat("its images have ", source->info().channels,
                              " channels, but the model is trained on ", card.channels,
                              "; use data of the same kind"));
    }
    source->use_classes(card.class_names);
  });
}

}  // namespace

std::unique_ptr<Device> open_device(LoadedConfig& loaded, const MachineShare& share) {
  std::unique_ptr<Device> device;
  loaded.stage("device", {"precision", "kernels", "threads"},
               [&] { device = std::make_unique<Device>(loaded.config.device, share); });
  return device ? std::move(device) : std::make_unique<Device>(DeviceOptions{.device = "cpu"});
}

Start open_start(LoadedConfig& loaded, const std::optional<SavedWeights>& trained, const SavedRun* resumed) {
  if (resumed != nullptr) {
    // Without starting weights, the config alone gives the model, and the checkpoint is held against that.
    const bool had_weights = !starting_weights(resumed->config).empty();
    return {.weights = had_weights ? std::optional(resumed->weights) : std::nullopt,
            .is_trained = true,
            .resumed = resumed};
  }
  Start start{.weights = trained, .is_trained = trained.has_value()};
  const Location& location = loaded.config.network.start();
  const bool is_wasted_download =
      location.is_address() && loaded.problems.count() > 0 && loaded.config.purpose != Purpose::kInference;
  if (!trained && !location.text.empty() && !is_wasted_download)
    loaded.stage("weights", {}, [&] { start.weights = open_weights(location); });
  return start;
}

Datasets open_datasets(LoadedConfig& loaded, const Start& start) {
  const DataOptions& options = loaded.config.data;
  const Purpose purpose = loaded.config.purpose;
  Datasets data;
  // Training takes its classes from the data; anything else keeps those that the weights were trained on.
  if (start.weights && !start.weights->is_foreign() && start.resumed == nullptr &&
      (start.is_trained || purpose != Purpose::kTraining))
    data.card = start.weights->card;
  if (data.card && purpose == Purpose::kInference) {
    loaded.problems.take("data.train");
    loaded.problems.take("data.val.dataset");
    return data;
  }

  const auto cache =
      options.cache_mb > 0 ? std::make_shared<SampleCache>(options.cache_mb * size_t{1'000'000}) : nullptr;
  if (options.train.dataset.is_valid() && (purpose == Purpose::kTraining || !data.card))
    data.train = open_split(loaded, Split::kTraining, cache);
  if (options.val.dataset.is_valid()) {
    data.val = open_split(loaded, Split::kValidation, cache);
  } else if (purpose == Purpose::kEvaluation && !loaded.problems.affect("data.val.dataset")) {
    loaded.reject(
        "data.val.dataset",
        "missing; give the data to evaluate on, as in 'data.val.dataset={name: image_folder, root: DIR}'");
  }

  const SampleSource* defining =
      data.train || purpose == Purpose::kTraining ? data.train.get() : data.val.get();
  const bool is_new = !data.card && defining != nullptr;
  if (is_new) {
    const DatasetInfo& info = defining->info();
    data.card = {.class_names = info.class_names, .channels = info.channels, .class_ids = info.class_ids};
  }
  if (is_new && start.resumed != nullptr) {
    // The model's rows stay where they are, and the data is relabelled to suit them.
    const std::vector<std::string>& trained_on = start.resumed->weights.card.class_names;
    loaded.stage("data.train.dataset", {}, [&] {
      data.card->class_names = follow_classes(*defining, trained_on, start.resumed->provenance.train);
    });
    if (loaded.problems.affect("data.train.dataset")) loaded.problems.throw_if_any();
  }
  if (!data.card && purpose == Purpose::kInference) data.card = card_from_config(loaded);
  if (!data.card) return data;

  adopt_classes(loaded, "data.train.dataset", data.train.get(), *data.card);
  adopt_classes(loaded, "data.val.dataset", data.val.get(), *data.card);
  if (is_new)
    data.card->input_size = usual_size(data.val ? data.val.get() : defining).value_or(data.card->input_size);
  return data;
}

Network build_network(LoadedConfig& loaded, const ModelCard& card, const Start& start) {
  const ModelOptions& options = loaded.config.network;
  if (!options.model.is_found()) return {};
  const auto data_classes = static_cast<int>(card.class_names.size());
  const int num_classes = options.model.shared().num_classes.value_or(std::max(data_classes, 1));
  loaded.stage("model.num_classes", {}, [&] {
    if (num_classes >= data_classes) return;
    throw InputError(concat(num_classes, " is fewer than the ", data_classes, " classes of the data (",
                            join(card.class_names, 4), "); remove the key, or raise it"));
  });

  const Rng rng(loaded.config.seed);
  std::optional<Assembly> assembly;
  loaded.stage("model", {}, [&] {
    seed_generators(rng.fork("initial weights"));
    assembly.emplace(
        options.model,
        AssemblyContext{.registry = loaded.registry,
                        .card = card,
                        .num_classes = num_classes,
                        .rng = rng.fork("model"),
                        .fits_heads = !start.is_trained,
                        .began_from_parts = start.resumed != nullptr && options.start().text.empty()},
        start.weights ? &*start.weights : nullptr);
  });
  if (!assembly) return {};

  size_t inserted = 0;
  if (start.weights && data_classes > 0) {
    inserted = options.blocks.size();  // After a failure, there is no telling which are in.
    loaded.stage(start.is_trained ? "model" : "weights", {"blocks"},
                 [&] { inserted = assembly->load(options.blocks); });
  }
  for (size_t i = inserted; i < options.blocks.size(); ++i)
    loaded.stage(concat("blocks.", i), {}, [&] { assembly->insert(options.blocks[i]); });
  for (const std::string& line : assembly->log()) spdlog::info("{}", line);
  return assembly->network();
}

bool fuse_network(const Network& network, const ModelCard& card, const Device& device) {
  const int sites = fuse_blocks(*network.model.object(), [&] {
    network.model.call(&Model::predict, noise_image(card.input_size, card.channels, network.traits, device));
  });
  if (sites == 0) return false;
  device.place(*network.model.object());
  spdlog::info("the blocks at {} sites are fused", sites);
  return true;
}

Images noise_image(Size size, int channels, const ModelTraits& traits, const Device& device) {
  const Size padded = BatchLayout{.size_divisor = traits.size_divisor}.padded(size);
  const at::Tensor pixels =
      at::randn({1, channels, padded.height, padded.width}, at::detail::createCPUGenerator(0));
  return {.pixels = pixels.to(device.torch_device(), device.weight_type()).contiguous(device.layout()),
          .sizes = {size}};
}

}  // namespace dtengine
