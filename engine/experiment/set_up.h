// The steps of an Experiment. Each adds what is wrong to the
// config's problems, and goes as far as it can, so that the user sees them together.
#pragma once

#include <memory>

#include "engine/experiment/data_set_up.h"
#include "engine/model/builder.h"

namespace dtengine {

/// The CPU, if the one asked for cannot be had.
std::unique_ptr<Device> open_device(LoadedConfig& loaded, const MachineShare& share = {});

/// On the CPU, with its weights and blocks. Without a model if that cannot be built.
Network build_network(LoadedConfig& loaded, const ModelCard& card, const Start& start);

/// Fuses the blocks of a model that is on `device`, checked on a pass over an image of the card's size. False
/// if it has none.
bool fuse_network(const Network& network, const ModelCard& card, const Device& device);

/// Noise, as normalised pixels.
Images noise_image(Size size, int channels, const ModelTraits& traits, const Device& device);

}  // namespace dtengine
