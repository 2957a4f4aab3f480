#include "engine/experiment/set_up.h"

#include <ATen/CPUGeneratorImpl.h>
#include <spdlog/spdlog.h>

#include "engine/data/collate.h"

namespace dtengine {
namespace {

void require_trained(LoadedConfig& loaded, const Network& network) {
  const bool needs_all_weights =
      loaded.use == Use::kResults || (loaded.use == Use::kEmbeddings && !network.has_trained_features);
  if (network.untrained.empty() || !needs_all_weights || loaded.problems.count() > 0) return;
  const std::optional<int> by_id = network.traits.heads.classes_if_by_id;
  const std::string remedy =
      by_id && !network.checksums.empty()
          ? concat("for a head of COCO's category ids, set model.num_classes=", *by_id)
          : "to use a run, give its folder, such as " + display_path(loaded.config.output_dir);
  loaded.reject("weights", concat(network.untrained, ". Its results would be random; ", remedy,
                                  ", or add --allow-untrained"));
}

}  // namespace

std::unique_ptr<Device> open_device(LoadedConfig& loaded, const MachineShare& share) {
  std::unique_ptr<Device> device;
  loaded.stage("device", {"precision", "kernels", "threads"},
               [&] { device = std::make_unique<Device>(loaded.config.device, share); });
  if (device) loaded.config.device.precision = device->precision();
  return device ? std::move(device) : std::make_unique<Device>(DeviceOptions{.device = "cpu"});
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
  std::optional<ModelBuilder> assembly;
  loaded.stage("model", {}, [&] {
    seed_generators(rng.fork("initial weights"));
    assembly.emplace(
        options.model,
        ModelBuilderContext{.registry = loaded.registry,
                            .card = card,
                            .num_classes = num_classes,
                            .rng = rng.fork("model"),
                            .fits_heads = !start.is_trained,
                            .began_from_parts = start.resumed != nullptr && options.start().text.empty(),
                            .is_for_training = loaded.config.purpose == Purpose::kTraining,
                            .part_weights = &start.parts},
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
  if (start.weights && !start.is_trained && !loaded.problems.affect("weights"))
    spdlog::info("the weights are loaded from {}", display_path(public_address(options.start().text)));
  for (const std::string& line : assembly->log()) spdlog::info("{}", line);
  if (loaded.config.purpose != Purpose::kTraining) require_trained(loaded, assembly->network());
  if (assembly->network().traits.size_divisor) Device::expect_varying_shapes();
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
