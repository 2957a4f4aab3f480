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

std::vector<int64_t> order_with(const char* sampler, uint64_t seed,
                                const std::function<SampleFacts(int64_t)>& facts) {
  return from_yaml<Component<Sampler>>(sampler)
      .build({.dataset_size = 90, .batch_size = 4, .facts = facts})
      .object()
      ->order({.rng = Rng(seed)});
}

TEST(Samplers, ClassBalancedEvensTheClassesAndWastesNoSample) {
  const auto label_of = [](int64_t index) { return index < 81 ? 0 : 7; };
  const auto facts = [&](int64_t index) { return SampleFacts{.label = label_of(index)}; };
  const std::vector<int64_t> order = order_with("class_balanced", 1, facts);
  ASSERT_EQ(order.size(), 90);
  for (int64_t index = 0; index < 90; ++index)
    EXPECT_THAT(std::ranges::count(order, index), index < 81 ? testing::AnyOf(0, 1) : testing::AnyOf(5, 5));
  EXPECT_NE(order, order_with("class_balanced", 2, facts));
  EXPECT_NEAR(std::ranges::count(order_with("{name: class_balanced, power: 0.5}", 1, facts), 7, label_of),
              22.5, 0.5);
}

TEST(Samplers, AspectRatioGroupedGivesBatchesOfOneShapeAndEverySampleOnce) {
  const auto is_wide = [](int64_t index) { return index % 3 == 0; };
  const std::vector<int64_t> order = order_with("aspect_ratio_grouped", 1, [&](int64_t index) {
    return SampleFacts{.size = {10, is_wide(index) ? 20 : 5}};
  });
  EXPECT_EQ(std::set(order.begin(), order.end()).size(), 90);
  ASSERT_EQ(order.size(), 90);
  for (size_t i = 0; i < 88; ++i) EXPECT_EQ(is_wide(order[i]), is_wide(order[i / 4 * 4])) << i;
}

}  // namespace
}  // namespace dtengine::test
