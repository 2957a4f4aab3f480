#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

std::vector<int64_t> order_of(const char* sampler, uint64_t seed) {
  return from_yaml<Component<Sampler>>(sampler)
      .build({.dataset_size = 8, .batch_size = 2})
      .object()
      ->order({.rng = Rng(seed)});
}

TEST(Samplers, SequentialKeepsTheOrder) {
  EXPECT_THAT(order_of("sequential", 5), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(Samplers, RandomIsAPermutationChosenByItsStream) {
  EXPECT_THAT(order_of("random", 1), testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(order_of("random", 1), order_of("random", 1));
  EXPECT_NE(order_of("random", 1), order_of("random", 2));
}

}  // namespace
}  // namespace dtengine::test
