#include <torch/torch.h>

#include "dtengine/layers/functional.h"
#include "dtengine/tuning.h"
#include "engine/device/autocast.h"
#include "tests/sdk/random_layers.h"
#include "tuned/convolution.h"

namespace dtengine::test {
namespace {

/// One to three 1x1 layers, in evaluation mode. Some are wide enough for each way of sharing them.
Chain random_pointwise_chain(int seed) {
  Rng rng(seed);
  torch::manual_seed(seed);
  const int64_t most = seed % 3 == 0 ? 500 : 90;
  const int64_t ins = seed % 10 == 0 ? 1024 : rng.integer(1, most);
  Chain chain{.input_sizes = {rng.integer(1, 3), ins, rng.integer(1, 14), rng.integer(1, 14)},
              .keeps_shape = seed % 2 == 1};
  for (int64_t left = rng.integer(1, 3), channels = ins; left > 0; --left) {
    const bool has_norm = rng.chance(0.5);
    const int64_t outs = left == 1 && chain.keeps_shape ? ins : rng.integer(1, most);
    chain.layers.push_back(ConvLayer::create(
        *chain.owner, {concat("conv", left), has_norm ? concat("bn", left) : ""},
        {.in_channels = std::exchange(channels, outs), .out_channels = outs, .kernel = 1, .bias = !has_norm},
        static_cast<Activation>(rng.integer(0, 5))));
    if (!has_norm) chain.layers.back()->conv()->bias.detach().normal_();
  }
  randomize_norms(*chain.owner);
  chain.owner->eval();
  return chain;
}

at::Tensor infer(const Chain& chain, const at::Tensor& x) {
  const at::NoGradGuard no_grad;
  return ConvLayer::chain(chain.layers, x, chain.keeps_shape ? x : at::Tensor());
}

TEST(PointwiseInference, AgreesWithFloat64OnEveryInstructionSet) {
  for (int seed = 0; seed < 40; ++seed) {
    const Chain wide = random_pointwise_chain(seed);
    wide.owner->to(at::kDouble);
    const Chain chain = random_pointwise_chain(seed);
    const at::Tensor x = at::randn(chain.input_sizes);
    const at::Tensor exact = infer(wide, x.to(at::kDouble));
    for_each_instruction_set([&] { EXPECT_LT(relative_error(infer(chain, x), exact), 3e-6) << seed; });
    const Autocast autocast(at::kCPU, at::kBFloat16);
    EXPECT_LT(relative_error(infer(chain, x.to(at::kBFloat16)), exact), 2e-2) << seed;
  }
}

TEST(PointwiseInference, GivesAPixelTheSameBitsAmongAnyOthersAndOnAnyNumberOfThreads) {
  const int threads = at::get_num_threads();
  for (int seed = 0; seed < 40; ++seed) {
    const Chain chain = random_pointwise_chain(seed);
    const at::Tensor x = at::randn(chain.input_sizes);
    at::set_num_threads(1);
    const at::Tensor expected = infer(chain, x);
    const FixedWeights fixed;
    at::set_num_threads(2 + (seed % 2));
    EXPECT_TRUE(at::equal(infer(chain, x), expected)) << seed;
    EXPECT_TRUE(at::equal(infer(chain, x.slice(2, -1)), expected.slice(2, -1))) << seed;
  }
  at::set_num_threads(threads);
}

TEST(GlobalAveragePool, InfersAsFloat64DoesAndAlikeInAnyBatch) {
  const at::NoGradGuard no_grad;
  torch::manual_seed(0);
  const at::Tensor maps = at::randn({3, 37, 5, 9}).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor means = global_average_pool(maps);
  ASSERT_EQ(means.sizes(), at::IntArrayRef({3, 37, 1, 1}));
  EXPECT_LT(relative_error(means, maps.to(at::kDouble).mean({2, 3}, /*keepdim=*/true)), 1e-6);
  EXPECT_TRUE(at::equal(global_average_pool(maps.slice(0, -1)), means.slice(0, -1)));
}

TEST(WinogradOfFewTiles, AgreesWithFloat64AndGivesTheBitsOfALargeBatch) {
  const at::NoGradGuard no_grad;
  const int threads = at::get_num_threads();
  for (const auto& [ins, outs, height, width] : {std::array<int64_t, 4>{48, 32, 7, 7},
                                                 {288, 96, 5, 8},
                                                 {512, 128, 14, 13},
                                                 {16, 64, 3, 11},
                                                 {32, 32, 3, 3}}) {
    torch::manual_seed(ins);
    const Conv conv({.in_channels = ins, .out_channels = outs, .bias = true});
    conv.bias.normal_();
    const at::Tensor batch = at::randn({12, ins, height, width});
    const at::Tensor one = batch.slice(0, -1);
    const at::Tensor exact =
        at::conv2d(one.to(at::kDouble), conv.weight.to(at::kDouble), conv.bias.to(at::kDouble),
                   /*stride=*/1, *Extent(1));
    for_each_instruction_set([&] {
      at::set_num_threads(3);
      ASSERT_EQ(tuned::choose_algorithm(conv.shape(), one.sizes(), at::kFloat, /*trains=*/false),
                &tuned::kWinogradOfFewTiles);
      const at::Tensor alone = conv.forward(one);
      EXPECT_LT(relative_error(alone, exact), 1e-5) << ins;
      at::set_num_threads(1);
      EXPECT_TRUE(at::equal(alone, conv.forward(batch).slice(0, -1))) << ins;
    });
  }
  at::set_num_threads(threads);
}

}  // namespace
}  // namespace dtengine::test
