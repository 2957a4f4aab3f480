#include "engine/model/skipped_initialization.h"
#include "engine/model/weights.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

TEST(WeightsLoading, SkippedInitializationDrawsNothingAndEndsWithItsScope) {
  at::manual_seed(0);
  const at::Tensor first_draws = at::randn(20);
  at::manual_seed(0);
  {
    const SkippedInitialization skipped;
    EXPECT_TRUE(at::ones(20).normal_().equal(at::zeros(20)));
    EXPECT_TRUE(at::ones(20).uniform_().equal(at::zeros(20)));
  }
  EXPECT_TRUE(at::randn(20).equal(first_draws));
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
