#include <ATen/ATen.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

std::shared_ptr<Metric> precision_recall_of_three() {
  return from_yaml<Component<Metric>>("precision_recall").build({.class_names = {"a", "b", "c"}}).object();
}

TEST(PrecisionRecall, GivesEachClassAThresholdFromFiveBytesAnImage) {
  const at::Tensor probabilities =
      at::tensor({0.4, 0.9, 0.1, 0.3, 0.8, 0.2, 0.1, 0.7, 0.3, 0.05, 0.2, 0.6}).view({4, 3});
  const at::Tensor truth = at::tensor({1, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0}).view({4, 3}).to(at::kFloat);
  const auto metric = precision_recall_of_three();
  const at::Tensor records =
      metric->records({.logits = probabilities.logit()}, {.fields = {{kMultiHot, truth}}})
          .to(metric->record_type());
  EXPECT_EQ(records.nbytes(), 4 * 3 * 5);
  const MetricResult result = metric->compute(records);
  // Halfway between the last image that is kept and the next. The class without an image keeps 0.5.
  EXPECT_THAT(result.class_thresholds, testing::Pointwise(testing::DoubleNear(1e-6), {0.2, 0.45, 0.5}));
  EXPECT_NEAR(result.scores.at("map"), (1 + ((1 + (2.0 / 3)) / 2)) / 2, 1e-12);
  EXPECT_NEAR(result.scores.at("auc"), (1 + 0.75) / 2, 1e-12);
  EXPECT_NEAR(result.scores.at("macro_f1"), 0.8 / 3, 1e-12);
  EXPECT_NEAR(result.scores.at("micro_f1"), 0.5, 1e-12);
}

TEST(PrecisionRecall, CountsTheTopClassOfASingleLabelModelAndGivesNoThresholds) {
  const at::Tensor probabilities = at::tensor({0.4, 0.3, 0.3, 0.45, 0.35, 0.2, 0.1, 0.1, 0.8}).view({3, 3});
  const auto metric = precision_recall_of_three();
  const MetricResult result =
      metric->compute(metric->records({.logits = probabilities.log()}, {.labels = at::arange(3)}));
  EXPECT_THAT(result.class_thresholds, testing::IsEmpty());
  EXPECT_NEAR(result.scores.at("micro_f1"), 2.0 / 3, 1e-12);
  EXPECT_NEAR(result.scores.at("map"), (0.5 + 1 + 1) / 3, 1e-12);
}

}  // namespace
}  // namespace dtengine::test
