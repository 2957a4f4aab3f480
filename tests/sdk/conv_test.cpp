#include <torch/torch.h>

#include "dtengine/layers/conv_layer.h"
#include "dtengine/tuning.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

bool used_winograd(const at::Tensor& output) {
  const auto is_winograd = [](const auto& node) {
    return node->name().find("Winograd") != std::string::npos;
  };
  return is_winograd(output.grad_fn()) || is_winograd(output.grad_fn()->next_edge(0).function);
}

/// Returns the output.
at::Tensor check_conv(const ConvShape& shape, int64_t batch, int64_t height, int64_t width) {
  SCOPED_TRACE(concat(batch, 'x', shape.in_channels, 'x', height, 'x', width, " to ", shape.out_channels));
  const Conv conv(shape);
  if (shape.bias) conv.bias.detach().normal_();
  const at::Tensor x = at::randn({batch, shape.in_channels, height, width})
                           .contiguous(at::MemoryFormat::ChannelsLast)
                           .requires_grad_();
  const at::Tensor exact_x = x.detach().to(at::kDouble).contiguous().requires_grad_();
  const at::Tensor exact_weight = conv.weight.detach().to(at::kDouble).requires_grad_();

  at::Tensor y = conv.forward(x);
  const at::Tensor exact_y =
      at::conv2d(exact_x, exact_weight, shape.bias ? conv.bias.detach().to(at::kDouble) : at::Tensor(),
                 *shape.stride, *shape.effective_padding(), *shape.dilation, shape.groups);
  const at::Tensor upstream = at::randn(exact_y.sizes());
  y.backward(upstream);
  exact_y.backward(upstream.to(at::kDouble));
  EXPECT_LT(relative_error(y, exact_y), 2e-5);
  EXPECT_LT(relative_error(x.grad(), exact_x.grad()), 2e-5);
  EXPECT_LT(relative_error(conv.weight.grad(), exact_weight.grad()), 2e-5);
  return y;
}

TEST(Winograd, AgreesWithFloat64OnEveryInstructionSet) {
  for_each_instruction_set([] {
    for (int seed = 0; seed < 10; ++seed) {
      Rng rng(seed);
      torch::manual_seed(seed);
      const int64_t most = seed % 2 == 0 ? 4 : 10;  // Each of the two ways of sharing the work.
      const ConvShape shape{.in_channels = 16 * rng.integer(1, most),
                            .out_channels = 16 * rng.integer(1, most),
                            .bias = rng.chance(0.3)};
      EXPECT_TRUE(
          used_winograd(check_conv(shape, rng.integer(8, 11), rng.integer(6, 21), rng.integer(6, 21))));
    }
  });
}

TEST(Winograd, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const int64_t channels : {16, 96}) {
    const Conv conv({.in_channels = channels, .out_channels = channels});
    const at::Tensor x = at::randn({9, channels, 22, 22}).requires_grad_();
    const auto gradients_with = [&](int threads) {
      at::set_num_threads(threads);
      return torch::autograd::grad({conv.forward(x).square().sum()}, {x, conv.weight});
    };
    const auto alone = gradients_with(1);
    const auto shared = gradients_with(3);
    EXPECT_TRUE(at::equal(alone[0], shared[0]) && at::equal(alone[1], shared[1]));
  }
}

TEST(Conv, OtherShapesAndTheSwitchFallBackToATen) {
  for (const ConvShape& shape :
       std::vector<ConvShape>{{.in_channels = 16, .out_channels = 24},
                              {.in_channels = 16, .out_channels = 16, .stride = 2},
                              {.in_channels = 16, .out_channels = 16, .padding = 0},
                              {.in_channels = 16, .out_channels = 16, .dilation = 2},
                              {.in_channels = 32, .out_channels = 32, .groups = 2},
                              {.in_channels = 16, .out_channels = 16, .kernel = {1, 3}}}) {
    EXPECT_FALSE(used_winograd(check_conv(shape, 8, 12, 12)));
  }
  enable_tuned_kernels(false);
  EXPECT_FALSE(used_winograd(check_conv({.in_channels = 16, .out_channels = 16}, 8, 12, 12)));
  enable_tuned_kernels(true);
}

TEST(Conv, StridedOneByOneSurvivesTheShapeThatCrashesOneDnn) {
  check_conv({.in_channels = 3, .out_channels = 48, .kernel = 1, .stride = 2}, 8, 224, 224);
  check_conv({.in_channels = 8, .out_channels = 4, .kernel = 1, .stride = {2, 3}, .padding = 1, .groups = 2},
             2, 9, 11);
}

class Doubling : public Block {
 public:
  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override {
    return epilogue.apply(input * 2);
  }
  FusedConv fuse() const override {
    return {.weight = at::full({1, 1, 1, 1}, 2, at::kDouble), .bias = at::zeros({1}, at::kDouble)};
  }
};

TEST(ConvLayer, GivesItsOwnerPyTorchsNamesAndFollowsASwap) {
  const auto owner = std::make_shared<torch::nn::Module>();
  const auto layer = ConvLayer::create(*owner, {.conv = "down.0", .norm = "down.1"},
                                       {.in_channels = 1, .out_channels = 1, .kernel = 1}, Activation::kRelu);
  EXPECT_THAT(owner->named_parameters().keys(),
              testing::ElementsAre("down.0.weight", "down.1.weight", "down.1.bias"));
  EXPECT_THAT(conv_layers(*owner), testing::ElementsAre(testing::Pair("down.0", layer)));

  layer->replace_with(std::make_shared<Doubling>());
  EXPECT_TRUE(owner->parameters().empty());
  const at::Tensor x = at::tensor({-3.0F, 2.0F}).view({2, 1, 1, 1});
  EXPECT_TRUE(at::equal(layer->forward(x, at::ones_like(x)).flatten(), at::tensor({0.0F, 5.0F})));
}

}  // namespace
}  // namespace dtengine::test
