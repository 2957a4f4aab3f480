#include <torch/torch.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

Scores score(const at::Tensor& logits, const at::Tensor& labels) {
  const auto metric = from_yaml<Component<Metric>>("{name: accuracy, top_k: [1, 2, 5]}").build({}).object();
  return metric->compute(metric->records({.logits = logits}, {.labels = labels})).scores;
}

TEST(Accuracy, AgreesWithTopK) {
  torch::manual_seed(0);
  const at::Tensor logits = at::randn({300, 9});
  const at::Tensor labels = at::randint(9, {300}, at::kLong);
  const Scores scores = score(logits, labels);
  for (const int k : {1, 2, 5}) {
    const at::Tensor hits = std::get<1>(logits.topk(k)).eq(labels.unsqueeze(1));
    EXPECT_DOUBLE_EQ(scores.at(concat("top", k)), hits.sum().item<double>() / 300);
  }
  EXPECT_NEAR(scores.at("loss"), torch::nn::functional::cross_entropy(logits, labels).item<double>(), 1e-6);
}

TEST(Accuracy, AModelThatSaysNothingScoresChance) {
  const at::Tensor labels = at::arange(4);
  const Scores tied = score(at::zeros({4, 4}), labels);
  EXPECT_EQ(tied.at("top1"), 0.25);
  EXPECT_EQ(tied.at("top2"), 0.5);
  EXPECT_EQ(tied.at("top5"), 1);
  EXPECT_EQ(score(at::full({4, 4}, NAN), labels).at("top5"), 0);
}

TEST(Confusion, CountsTrueAgainstGuessedAndLeavesOutEmptyClasses) {
  const auto metric =
      from_yaml<Component<Metric>>("confusion").build({.class_names = {"a", "b", "c"}}).object();
  const at::Tensor logits = at::one_hot(at::tensor({0L, 0L, 2L, 1L, 0L}), 3).to(at::kFloat);
  logits[4][1] = NAN;
  const MetricResult result = metric->compute(
      metric->records({.logits = logits}, {.labels = at::tensor({0L, 0L, 0L, 1L, 0L})}).to(at::kDouble));
  EXPECT_EQ(result.scores, (Scores{{"mean_class_accuracy", 0.75}, {"worst_class_accuracy", 0.5}}));
  EXPECT_TRUE(
      at::equal(result.tables.at(1).values, at::tensor({2L, 0L, 1L, 0L, 1L, 0L, 0L, 0L, 0L}).view({3, 3})));
}

}  // namespace
}  // namespace dtengine::test
