// From the config's `model`, `weights` and `blocks` to a network.
#pragma once

#include <filesystem>
#include <vector>

#include "dtengine/block.h"
#include "dtengine/component.h"
#include "dtengine/model.h"

namespace dtengine {

struct ModelOptions {
  Component<Model> model;
  std::filesystem::path weights;
  std::vector<Component<BlockInserter>> blocks;

  void declare(Schema& schema) {
    schema.add("model", model, "the model").required();
    schema.add("weights", weights, "a .safetensors file to start from");
    schema.add("blocks", blocks, "block inserters, applied in order");
  }
};

/// Offers every convolution site to the inserter, those inside earlier blocks too. Throws InputError if it
/// takes none.
void insert_blocks(const Component<BlockInserter>& inserter, const torch::nn::Module& model,
                   bool weights_loaded);

}  // namespace dtengine
