// Putting blocks into a model, and fusing them away.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "dtengine/block.h"
#include "dtengine/component.h"

namespace dtengine {

using Modules = std::vector<std::shared_ptr<torch::nn::Module>>;

/// Offers the inserter every site that its options choose, those inside earlier blocks too. Sites within
/// `loaded` must keep their output. Returns lines for the log, and throws InputError if no site is changed.
std::vector<std::string> insert_blocks(const Component<BlockInserter>& inserter,
                                       const torch::nn::Module& model, const Modules& loaded);

/// Turns every block back into one convolution, and says how many there were. `run_model`, if given, supplies
/// real inputs; each block must give the same for them as its fused form, in float64, or this throws and
/// names the site.
int fuse_blocks(torch::nn::Module& model, const std::function<void()>& run_model = {});

}  // namespace dtengine
