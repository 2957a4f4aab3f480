#include "engine/model/assembly.h"

#include <spdlog/spdlog.h>

#include "dtengine/layers/conv_layer.h"

namespace dtengine {

void insert_blocks(const Component<BlockInserter>& inserter, const torch::nn::Module& model,
                   bool weights_loaded) {
  const Plugin<BlockInserter> plugin = inserter.build({});
  int offered = 0;
  int changed = 0;
  for (const auto& [name, layer] : conv_layers(model)) {
    if (layer->block()) continue;
    ++offered;
    const ConvSite site{
        .name = name, .conv = layer->conv(), .norm = layer->norm(), .weights_loaded = weights_loaded};
    if (auto block = plugin.call(&BlockInserter::make_block, site)) {
      layer->replace_with(std::move(block));
      ++changed;
    }
  }
  if (changed == 0) {
    throw InputError(concat(plugin.label(), " takes none of the model's ", offered,
                            " convolution sites; only convolutions built as a ConvLayer are sites"));
  }
  spdlog::info("{} changed {} of {} sites", plugin.label(), changed, offered);
}

}  // namespace dtengine
