#include "engine/model/skipped_initialization.h"
#include "engine/model/weights.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

TEST(WeightsLoading, ABuiltInModelIsBuiltWithoutDrawsAndLaterDrawsAreReal) {
  for (const char* yaml : {"{name: resnet, depth: 20}", "small_convnet"}) {
    at::manual_seed(0);
    const at::Tensor first_draws = at::randn(20);
    at::manual_seed(0);
    EXPECT_TRUE(builds_without_draws([&] { return weights_of(*new_model(yaml, 3)); })) << yaml;
    EXPECT_TRUE(at::randn(20).equal(first_draws));
  }
}

TEST(WeightsLoading, AModelThatDrawsMoreThanItsWeightsMustBeBuiltAgain) {
  const std::vector<std::function<at::Tensor()>> own_tensors = {
      [] { return at::randn({4, 4}); }, [] { return at::rand(4) * 2; }, [] { return at::randperm(4); },
      [] { return at::randn({4, 4}).inverse(); }};
  for (const auto& draw : own_tensors) {
    at::Tensor plain_member;
    EXPECT_FALSE(builds_without_draws([&] {
      plain_member = draw();
      return NamedTensors{{"weight", at::empty(4).normal_()}};
    }));
  }
}

TEST(WeightsLoading, FiniteValuesWhoseSumOverflowsAreAccepted) {
  const at::Tensor large = at::full({100}, 60'000, at::kHalf);
  EXPECT_EQ(first_not_finite({{"large", large}}), std::nullopt);
  for (const double value : {NAN, INFINITY, -INFINITY}) {
    const at::Tensor spoilt = at::ones(100).index_fill(0, at::tensor(int64_t{99}), value);
    EXPECT_EQ(first_not_finite({{"large", large}, {"spoilt", spoilt}}), "spoilt");
  }
}

}  // namespace
}  // namespace dtengine::test
