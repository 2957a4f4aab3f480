#include "engine/optim/model_optimizer.h"

#include <torch/torch.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

namespace optim = torch::optim;
using testing::HasSubstr;

/// Ten steps of random gradients, some in another layout than their parameter and some absent.
template <class Reference, class ReferenceOptions>
void check_against(const std::string& yaml, const ReferenceOptions& options, double clip_norm = INFINITY) {
  SCOPED_TRACE(yaml);
  torch::manual_seed(0);
  const auto model = std::make_shared<torch::nn::Module>();
  const std::vector<at::Tensor> own = {
      model->register_parameter("kernel", at::randn({5, 3, 3, 3}).contiguous(at::MemoryFormat::ChannelsLast)),
      model->register_parameter("seldom", at::randn({21}))};
  const std::vector<at::Tensor> exact = {own[0].detach().to(at::kDouble).requires_grad_(),
                                         own[1].detach().to(at::kDouble).requires_grad_()};
  ModelOptimizer optimizer(from_yaml<Component<Optimizer>>(yaml), *model);
  Reference reference(exact, options);

  for (int step = 0; step < 10; ++step) {
    optimizer.clear_gradients();
    reference.zero_grad();
    for (int i = 0; i < (step % 3 == 1 ? 2 : 1); ++i) {
      own[i].mutable_grad() = at::randn(own[i].sizes());
      exact[i].mutable_grad() = own[i].grad().to(at::kDouble);
    }
    torch::nn::utils::clip_grad_norm_(exact, clip_norm);
    optimizer.step();
    reference.step();
  }
  for (int i = 0; i < 2; ++i) EXPECT_LT(relative_error(own[i], exact[i]), 1e-6);
}

TEST(Optimizer, AgreesWithLibTorchsOwnInFloat64) {
  check_against<optim::SGD>("sgd", optim::SGDOptions(1e-3));
  check_against<optim::SGD>("{name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.1}",
                            optim::SGDOptions(0.1).momentum(0.9).weight_decay(0.1));
  check_against<optim::SGD>("{name: sgd, lr: 0.1, momentum: 0.8, nesterov: true, clip_norm: 11.5}",
                            optim::SGDOptions(0.1).momentum(0.8).nesterov(true), 11.5);
  check_against<optim::Adam>("{name: adam, lr: 0.1, weight_decay: 0.1, betas: [0.8, 0.9]}",
                             optim::AdamOptions(0.1).weight_decay(0.1).betas({0.8, 0.9}));
  check_against<optim::AdamW>("{name: adamw, lr: 0.1}", optim::AdamWOptions(0.1));
  check_against<optim::RMSprop>("rmsprop", optim::RMSpropOptions());
  check_against<optim::RMSprop>("{name: rmsprop, momentum: 0.9, weight_decay: 0.1, eps: 0.01}",
                                optim::RMSpropOptions().momentum(0.9).weight_decay(0.1).eps(0.01));
}

TEST(Optimizer, ASkippedStepChangesNothing) {
  for (const char* rule : {"sgd, momentum: 0.9", "adam", "adamw", "rmsprop, momentum: 0.5"}) {
    const auto model = std::make_shared<torch::nn::Module>();
    const at::Tensor weight = model->register_parameter("weight", at::randn({40}));
    ModelOptimizer optimizer(
        from_yaml<Component<Optimizer>>(concat("{weight_decay: 0.1, clip_norm: 1, name: ", rule, "}")),
        *model);
    const auto state_after = [&](double gradient, double skip) {
      weight.mutable_grad() = at::full({40}, gradient);
      optimizer.set_rate(0.1);
      optimizer.step(at::full({}, skip));
      std::vector<at::Tensor> state = {weight.detach()};
      for (const auto& [name, tensor] : optimizer.state()) state.push_back(tensor.flatten());
      return at::cat(state);
    };
    const at::Tensor before = state_after(1, 0);
    EXPECT_TRUE(at::equal(state_after(INFINITY, 1), before)) << rule;
    EXPECT_FALSE(at::equal(state_after(1, 0), before)) << rule;
  }
}

/// What one step with gradients of zero, at rate 1, leaves of each parameter of ones.
std::map<std::string, double> after_decay(const std::string& options) {
  const auto model = from_yaml<Component<Model>>("tiny").build({.num_classes = 2}).object();
  model->register_module("plain_norm", torch::nn::GroupNorm(1, 2));
  ModelOptimizer optimizer(
      from_yaml<Component<Optimizer>>("{name: sgd, weight_decay: 0.25, " + options + "}"), *model);
  for (const at::Tensor& parameter : model->parameters())
    parameter.mutable_grad() = at::zeros_like(parameter.detach().fill_(1));
  optimizer.set_rate(1);
  optimizer.step();
  std::map<std::string, double> left;
  for (const auto& item : model->named_parameters()) left[item.key()] = item.value().mean().item<double>();
  return left;
}

TEST(ParameterGroups, BiasesAndNormsAreSparedSeparately) {
  using Left = std::map<std::string, double>;
  EXPECT_THAT(after_decay("decay_biases: false"),
              testing::IsSupersetOf(Left{{"fc.bias", 1}, {"fc.weight", 0.75}, {"bn1.bias", 0.75}}));
  EXPECT_THAT(after_decay("decay_norms: false"),
              testing::IsSupersetOf(
                  Left{{"fc.bias", 0.75}, {"bn1.weight", 1}, {"bn1.bias", 1}, {"plain_norm.weight", 1}}));
  EXPECT_THAT(after_decay("freeze: conv1, groups: [{match: ['*.bias', fc], lr_scale: 2}, {match: fc.weight, "
                          "weight_decay: 0.5}]"),
              testing::IsSupersetOf(
                  Left{{"conv1.weight", 1}, {"conv2.weight", 0.75}, {"bn2.bias", 0.5}, {"fc.weight", 0}}));
}

TEST(ParameterGroups, APatternMustMatch) {
  EXPECT_THAT(refusal([] { after_decay("freeze: [conv]"); }),
              HasSubstr("no parameter matches conv; the names are like conv1.weight"));
  EXPECT_THAT(refusal([] { after_decay("freeze: '*'"); }), HasSubstr("no parameter is left"));
}

}  // namespace
}  // namespace dtengine::test
