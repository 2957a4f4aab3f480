#include <torch/torch.h>

#include "dtengine/error.h"
#include "dtengine/layers/channel_gate.h"
#include "dtengine/tuning.h"
#include "engine/device/autocast.h"
#include "tests/sdk/random_layers.h"

namespace dtengine::test {
namespace {

/// A depthwise layer, with any of an expansion, a gate, a projection and a shortcut.
struct Bottleneck {
  std::shared_ptr<torch::nn::Module> owner = std::make_shared<torch::nn::Module>();
  std::vector<std::shared_ptr<ConvLayer>> layers;
  ChannelGate gate;
  bool has_shortcut = false;
  at::Tensor input;

  at::Tensor forward(const at::Tensor& x) const {
    const at::Tensor residual = has_shortcut ? x : at::Tensor();
    return gate.layers.empty() ? ConvLayer::chain(layers, x, residual)
                               : gate.before_last_of(layers, x, residual);
  }
};

ConvShape random_depthwise(Rng& rng, int64_t channels) {
  ConvShape shape{.in_channels = channels,
                  .out_channels = channels,
                  .kernel = (2 * rng.integer(1, 3)) + 1,
                  .stride = rng.chance(0.4) ? 2 : 1,
                  .groups = channels};
  if (rng.chance(0.7)) return shape;
  shape.kernel->at(0) = rng.integer(1, 5);
  shape.stride->at(0) = rng.integer(1, 3);
  shape.padding = Extent({rng.integer(-1, 6), rng.integer(0, 4)});
  shape.end_padding = rng.integer(0, 1);
  return shape;
}

Bottleneck random_bottleneck(int seed) {
  Rng rng(seed);
  torch::manual_seed(seed);
  Bottleneck block;
  int count = 0;
  const auto new_layer = [&](ConvShape shape, bool has_norm) {
    shape.bias = !has_norm && rng.chance(0.8);
    ++count;
    auto layer = ConvLayer::create(*block.owner, {concat("conv", count), has_norm ? concat("bn", count) : ""},
                                   shape, static_cast<Activation>(rng.integer(0, 5)));
    const at::Tensor weight = layer->conv()->weight.detach();
    weight.normal_(0, 1 / std::sqrt(weight[0].numel()));
    if (shape.bias) layer->conv()->bias.detach().normal_();
    return layer;
  };
  const auto new_pointwise = [&](int64_t ins, int64_t outs, bool has_norm) {
    return new_layer({.in_channels = ins, .out_channels = outs, .kernel = 1}, has_norm);
  };
  const int64_t ins = rng.integer(2, 40);
  const int64_t width = rng.chance(0.7) ? rng.integer(2, 150) : ins;
  if (width != ins) block.layers.push_back(new_pointwise(ins, width, rng.chance(0.8)));
  const ConvShape depthwise = random_depthwise(rng, width);
  block.layers.push_back(new_layer(depthwise, rng.chance(0.8)));
  if (rng.chance(0.8)) {
    block.has_shortcut = depthwise.stride->at(1) == 1 && !depthwise.padding;
    block.layers.push_back(
        new_pointwise(width, block.has_shortcut ? ins : rng.integer(2, 40), rng.chance(0.8)));
    if (rng.chance(0.6)) {
      const int64_t squeezed = rng.integer(1, 40);
      block.gate = {.layers = {new_pointwise(width, squeezed, false), new_pointwise(squeezed, width, false)},
                    .is_hard = rng.chance(0.5)};
    }
  }
  randomize_norms(*block.owner);
  block.owner->eval();
  const int64_t most = rng.chance(0.5) ? 15 : 45;
  block.input = at::randn({rng.integer(1, 4), ins, rng.integer(7, most), rng.integer(7, most)});
  return block;
}

at::Tensor exact_output(int seed) {
  const Bottleneck block = random_bottleneck(seed);
  block.owner->to(at::kDouble);
  return block.forward(block.input.to(at::kDouble));
}

TEST(InvertedBottleneck, InfersAsFloat64DoesOnEveryInstructionSet) {
  const at::NoGradGuard no_grad;
  for (int seed = 0; seed < 60; ++seed) {
    const at::Tensor exact = exact_output(seed);
    const Bottleneck block = random_bottleneck(seed);
    for_each_instruction_set(
        [&] { EXPECT_LT(relative_error(block.forward(block.input), exact), 2e-6) << seed; });
    const Autocast autocast(at::kCPU, at::kBFloat16);
    EXPECT_LT(relative_error(block.forward(block.input), exact), 2e-2) << seed;
  }
}

TEST(InvertedBottleneck, GivesAnImageTheSameBitsInAnyBatchAndOnAnyNumberOfThreads) {
  const at::NoGradGuard no_grad;
  const int threads = at::get_num_threads();
  for (int seed = 0; seed < 40; ++seed) {
    const Bottleneck block = random_bottleneck(seed);
    at::set_num_threads(1);
    const at::Tensor expected = block.forward(block.input);
    const FixedWeights fixed;
    at::set_num_threads(2 + (seed % 2));
    EXPECT_TRUE(at::equal(block.forward(block.input), expected)) << seed;
    EXPECT_TRUE(at::equal(block.forward(block.input.slice(0, -1)), expected.slice(0, -1))) << seed;
  }
  at::set_num_threads(threads);
}

TEST(InvertedBottleneck, KeepsANanInItsOwnImage) {
  const at::NoGradGuard no_grad;
  for (int seed = 0; seed < 12; ++seed) {
    const Bottleneck block = random_bottleneck(seed);
    const at::Tensor y = block.forward(at::cat({at::full_like(block.input.slice(0, -1), NAN), block.input}));
    EXPECT_TRUE(y[0].isnan().any().item<bool>()) << seed;
    EXPECT_TRUE(at::equal(y.slice(0, 1), block.forward(block.input))) << seed;
  }
}

TEST(ChannelGate, IsTrainedWithinAFrozenChain) {
  int gates = 0;
  for (int seed = 0; seed < 12; ++seed) {
    const Bottleneck block = random_bottleneck(seed);
    if (block.gate.layers.empty()) continue;
    ++gates;
    for (const at::Tensor& parameter : block.owner->parameters()) parameter.set_requires_grad(false);
    EXPECT_FALSE(block.forward(block.input).requires_grad()) << seed;
    const at::Tensor weight = block.gate.layers[0]->conv()->weight.requires_grad_();
    block.forward(block.input).sum().backward();
    EXPECT_TRUE(weight.grad().defined()) << seed;
    EXPECT_THROW(block.gate.before_last_of(std::span(block.layers).last(1), block.input), Error);
  }
  EXPECT_GT(gates, 0);
}

}  // namespace
}  // namespace dtengine::test
