#pragma once

#include <torch/torch.h>

#include "dtengine/branched_block.h"
#include "tests/support/helpers.h"

namespace dtengine::test {

/// Any kernel, stride, dilation and padding that fit in 13 pixels.
inline ConvShape random_geometry(Rng& rng) {
  const auto pair = [&](int64_t least, int64_t most) {
    return Extent({rng.integer(least, most), rng.integer(least, most)});
  };
  ConvShape shape{.kernel = rng.chance(0.3) ? Extent(1) : pair(1, 5), .bias = rng.chance(0.3)};
  if (rng.chance(0.5)) shape.stride = pair(1, 3);
  if (rng.chance(0.3)) shape.dilation = pair(1, 2);
  if (rng.chance(0.3)) shape.padding = pair(-1, 3);
  return shape;
}

struct Site {
  std::shared_ptr<torch::nn::Module> owner = std::make_shared<torch::nn::Module>();
  std::shared_ptr<ConvLayer> layer;
};

/// The same for the same `rng`.
inline Site random_site(Rng rng) {
  torch::manual_seed(rng.bits());
  const int64_t ins = rng.integer(1, 40);
  const bool is_depthwise = rng.chance(0.25);
  const bool has_norm = rng.chance(0.8);
  const ConvShape shape{.in_channels = ins,
                        .out_channels = is_depthwise || rng.chance(0.5) ? ins : rng.integer(1, 40),
                        .kernel = rng.chance(0.3) ? 1 : 3,
                        .stride = rng.chance(0.3) ? 2 : 1,
                        .groups = is_depthwise ? ins : 1,
                        .bias = rng.chance(has_norm ? 0.1 : 0.7)};
  Site site;
  site.layer = ConvLayer::create(*site.owner, {.conv = "conv", .norm = has_norm ? "bn" : ""}, shape,
                                 static_cast<Activation>(rng.integer(0, 5)),
                                 {.kind = rng.chance(0.2) ? "frozen" : "batch"});
  if (shape.bias) site.layer->conv()->bias.detach().normal_();
  const ConvSite plain{.conv = site.layer->conv(),
                       .norm = std::dynamic_pointer_cast<BatchNorm>(site.layer->norm())};
  if (BranchedBlock::suits(plain) && rng.chance(0.5)) {
    const auto block = std::make_shared<BranchedBlock>(plain, BranchedBlock::Start{});
    block->add_conv("small", rng.chance(0.5) ? Extent(1) : Extent({1, 3}));
    block->add_identity("identity");
    site.layer->replace_with(block);
  } else if (rng.chance(0.15)) {
    plain.conv->weight.set_requires_grad(false);
  }
  randomize_norms(*site.owner);
  site.owner->train(rng.chance(0.75));
  return site;
}

}  // namespace dtengine::test
