#include <torch/torch.h>

#include "tests/sdk/random_layers.h"

namespace dtengine::test {
namespace {

/// The output, and the gradients of the input and of each trained kernel and norm's scale.
std::vector<at::Tensor> results_of_chain(int seed, bool has_clamps, at::ScalarType type, bool is_chained) {
  const Chain chain = random_chain(Rng(seed), has_clamps);
  chain.owner->to(type);
  const at::Tensor x = at::randn(chain.input_sizes)
                           .to(type)
                           .contiguous(at::MemoryFormat::ChannelsLast)
                           .requires_grad_(seed % 4 != 0);
  const at::Tensor residual = chain.keeps_shape && seed % 3 != 0 ? x : at::Tensor();
  at::Tensor y = is_chained ? ConvLayer::chain(chain.layers, x, residual) : x;
  for (size_t i = 0; !is_chained && i < chain.layers.size(); ++i)
    y = chain.layers[i]->forward(y, i + 1 == chain.layers.size() ? residual : at::Tensor());
  if (!y.requires_grad()) return {y};

  const at::Tensor upstream = at::randn(y.sizes()).to(type).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor untouched = upstream.clone();
  // The first gradient is the caller's, and the second may be overwritten.
  y.backward(upstream, /*retain_graph=*/true);
  (y * upstream).sum().backward();
  EXPECT_TRUE(at::equal(upstream, untouched));
  std::vector<at::Tensor> results = {y};
  if (x.requires_grad()) results.push_back(x.grad());
  for (const auto& item : chain.owner->named_parameters()) {
    // A later norm all but cancels a bias, and the scale before a depthwise layer.
    const bool is_cancelled =
        item.key().ends_with("bias") || (item->dim() == 1 && item.key() != "bn1.weight");
    EXPECT_EQ(item->grad().defined(), item->requires_grad()) << item.key();
    if (item->requires_grad() && !is_cancelled) results.push_back(item->grad());
  }
  return results;
}

TEST(Chain, AgreesWithFloat64OnEveryInstructionSet) {
  for (int seed = 0; seed < 30; ++seed) {
    const std::vector<at::Tensor> exact =
        results_of_chain(seed, /*has_clamps=*/false, at::kDouble, /*is_chained=*/false);
    for_each_instruction_set([&] {
      const std::vector<at::Tensor> ours =
          results_of_chain(seed, /*has_clamps=*/false, at::kFloat, /*is_chained=*/true);
      for (size_t i = 0; i < exact.size(); ++i)
        EXPECT_LT(relative_error(ours.at(i), exact[i]), 1e-4) << seed << ", result " << i;
    });
  }
}

/// Against float64, a few values would be rounded across a kink. Its own layers have the same bits in the
/// forward pass.
TEST(Chain, AgreesWithItsLayersInTurnOnAnyNumberOfThreads) {
  for (int seed = 0; seed < 40; ++seed) {
    at::set_num_threads(3);
    const std::vector<at::Tensor> shared =
        results_of_chain(seed, /*has_clamps=*/true, at::kFloat, /*is_chained=*/true);
    at::set_num_threads(1);
    const std::vector<at::Tensor> ours =
        results_of_chain(seed, /*has_clamps=*/true, at::kFloat, /*is_chained=*/true);
    const std::vector<at::Tensor> in_turn =
        results_of_chain(seed, /*has_clamps=*/true, at::kFloat, /*is_chained=*/false);
    for (size_t i = 0; i < in_turn.size(); ++i) {
      EXPECT_LT(relative_error(ours.at(i), in_turn[i]), 2e-5) << seed << ", result " << i;
      EXPECT_TRUE(at::equal(ours[i], shared[i])) << seed << ", result " << i;
    }
  }
}

TEST(Chain, IsOneNodeThatTakesItsInputOnce) {
  torch::nn::Module owner;
  std::vector<std::shared_ptr<ConvLayer>> layers;
  for (const char* name : {"a", "b", "c"})
    layers.push_back(ConvLayer::create(owner, {name, concat(name, "_bn")}, {8, 8}, Activation::kRelu));
  const at::Tensor x = at::randn({2, 8, 6, 6}).contiguous(at::MemoryFormat::ChannelsLast).requires_grad_();
  const at::Tensor y = ConvLayer::chain(layers, x, x);
  EXPECT_THAT(y.grad_fn()->name(), testing::HasSubstr("FusedLayer"));
  EXPECT_EQ(y.grad_fn()->num_outputs(), 1 + owner.parameters().size());
}

}  // namespace
}  // namespace dtengine::test
