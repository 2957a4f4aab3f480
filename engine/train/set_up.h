// The parts of a config that training, evaluation and prediction all build. Each adds what is wrong to the
// config's problems, and goes as far as it can, so that the user sees them together.
#pragma once

#include <memory>
#include <optional>

#include "engine/data/sample_source.h"
#include "engine/model/assembly.h"
#include "engine/train/config.h"
#include "engine/train/saved_run.h"

namespace dtengine {

/// The CPU, if the one asked for cannot be had.
std::unique_ptr<Device> open_device(LoadedConfig& loaded, const MachineShare& share = {});

/// The weights that the model starts from.
struct Start {
  std::optional<SavedWeights> weights;
  bool is_trained = false;  ///< They are the target's own, and not the config's `weights`.
  const SavedRun* resumed = nullptr;
};

/// A run that is `resumed` opens no weights: its checkpoint stands in for them.
Start open_start(LoadedConfig& loaded, const std::optional<SavedWeights>& trained,
                 const SavedRun* resumed = nullptr);

struct Datasets {
  std::unique_ptr<SampleSource> train;
  std::unique_ptr<SampleSource> val;
  /// Unless nothing says what the classes are.
  std::optional<ModelCard> card;
};

/// Those that the config's purpose needs, under the model's classes.
Datasets open_datasets(LoadedConfig& loaded, const Start& start);

/// On the CPU, with its weights and blocks. Without a model if that cannot be built.
Network build_network(LoadedConfig& loaded, const ModelCard& card, const Start& start);

/// Fuses the blocks of a model that is on `device`, checked on a pass over an image of the card's size. False
/// if it has none.
bool fuse_network(const Network& network, const ModelCard& card, const Device& device);

/// Noise, as normalised pixels.
Images noise_image(Size size, int channels, const ModelTraits& traits, const Device& device);

}  // namespace dtengine
