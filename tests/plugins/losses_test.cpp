#include <torch/torch.h>

#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;

class Losses : public testing::Test {
 protected:
  Losses() { torch::manual_seed(0); }

  static double mean_of(const std::string& yaml, const at::Tensor& logits, const Batch& batch,
                        double smoothing = 0) {
    const auto loss = new_loss(yaml, logits.size(1));
    const at::Tensor count = loss->count(batch);
    return (loss->sum({.logits = logits}, batch, smoothing) /
            (count.defined() ? count : at::tensor(logits.size(0))))
        .item<double>();
  }
};

TEST_F(Losses, WeightedCrossEntropyIsPyTorchsMeanForImagesAndPixels) {
  const at::Tensor weights = at::tensor({1.0, 5.0, 1.0});
  for (const double smoothing : {0.0, 0.2}) {
    for (const bool is_dense : {false, true}) {
      const at::Tensor logits =
          is_dense ? at::randn({4, 3, 5, 7}, at::kDouble) : at::randn({9, 3}, at::kDouble);
      const at::Tensor targets = at::randint(is_dense ? -1 : 0, 3, logits.select(1, 0).sizes(), at::kLong);
      const Batch batch = is_dense ? Batch{.fields = {{kClassMap, targets}}} : Batch{.labels = targets};
      const auto expected = [&](const at::Tensor& each) {
        return at::cross_entropy_loss(logits, targets, each, at::Reduction::Mean, -1, smoothing)
            .item<double>();
      };
      EXPECT_NEAR(mean_of("cross_entropy", logits, batch, smoothing), expected({}), 1e-12);
      EXPECT_NEAR(mean_of("{name: focal, gamma: 0}", logits, batch, smoothing), expected({}), 1e-12);
      for (const char* loss : {"cross_entropy", "focal, gamma: 0"}) {
        for (const char* given : {"[1, 5, 1]", "{'1': 5}"})
          EXPECT_NEAR(
              mean_of(concat("{name: ", loss, ", class_weights: ", given, "}"), logits, batch, smoothing),
              expected(weights), 1e-12);
      }
      EXPECT_NEAR(mean_of("{name: cross_entropy, class_weights: balanced}", logits, batch, smoothing),
                  expected(at::tensor({6.0, 3.0, 2.0})), 1e-12);
    }
  }
}

TEST_F(Losses, SoftmaxFocalWeighsSmoothingByEachClassOrByTheLabel) {
  const at::Tensor logits = at::randn({9, 3}, at::kDouble);
  const at::Tensor labels = at::arange(9) % 3;
  const at::Tensor weights = at::tensor({1.0, 5.0, 2.0});
  const at::Tensor terms = -(1 - logits.softmax(1)).pow(3) * logits.log_softmax(1) *
                           ((at::one_hot(labels).to(at::kDouble) * 0.7) + 0.1);
  const std::string focal = "{name: focal, gamma: 3, class_weights: [1, 5, 2]";
  EXPECT_NEAR(mean_of(focal + "}", logits, {.labels = labels}, 0.3),
              (terms * weights).sum().item<double>() / 24, 1e-12);
  EXPECT_NEAR(mean_of(focal + ", smoothing_weights: label}", logits, {.labels = labels}, 0.3),
              (terms.sum(1) * weights.index({labels})).sum().item<double>() / 24, 1e-12);
  EXPECT_THAT(refusal([&] { new_loss("{name: focal, smoothing_weights: label}", 3); }),
              HasSubstr("no effect"));
  EXPECT_THAT(refusal([&] { mean_of("{name: focal, alpha: 0.25}", logits, {.labels = labels}); }),
              HasSubstr("'alpha' is for multi-label data"));
}

TEST_F(Losses, SigmoidFocalIsBceAtGammaZeroAndHasNoAlphaUnlessItIsGiven) {
  const at::Tensor logits = at::randn({6, 2}, at::kDouble);
  const at::Tensor targets = at::rand({6, 2}, at::kDouble).round();
  const Batch batch{.fields = {{kMultiHot, targets}}};
  const auto smoothed =
      at::binary_cross_entropy_with_logits(logits, (targets * 0.8) + 0.1, {}, at::tensor({1.0, 5.0}))
          .item<double>();
  for (const char* loss : {"bce", "focal, gamma: 0"})
    EXPECT_NEAR(mean_of(concat("{name: ", loss, ", class_weights: [1, 5]}"), logits, batch, 0.2), smoothed,
                1e-12);
  const at::Tensor right = at::where(targets > 0, logits, -logits).sigmoid();
  const at::Tensor terms = -(1 - right).square() * right.log();
  EXPECT_NEAR(mean_of("focal", logits, batch), terms.mean().item<double>(), 1e-12);
  EXPECT_NEAR(mean_of("{name: focal, alpha: 0.25}", logits, batch),
              (terms * (0.75 - (0.5 * targets))).mean().item<double>(), 1e-12);
}

TEST_F(Losses, DicesSmoothIsAddedToNumeratorAndDenominator) {
  // Four pixels of class 0, each with the probabilities 0.5 and 0.5.
  const Batch batch{.fields = {{kClassMap, at::zeros({1, 2, 2}, at::kLong)}}};
  EXPECT_NEAR(mean_of("{name: dice, smooth: 3}", at::zeros({1, 2, 2, 2}, at::kDouble), batch),
              1 - (((7.0 / 9) + (3.0 / 5)) / 2), 1e-12);
}

TEST_F(Losses, BalancedBceWeighsPositivesByTheirNegatives) {
  const at::Tensor logits = at::randn({6, 2}, at::kDouble);
  const at::Tensor targets = at::rand({6, 2}).round();
  EXPECT_NEAR(
      mean_of("{name: bce, class_weights: balanced}", logits, {.fields = {{kMultiHot, targets}}}),
      at::binary_cross_entropy_with_logits(logits, targets.to(at::kDouble), {}, at::tensor({9.0, 4.0}))
          .item<double>(),
      1e-12);
}

TEST_F(Losses, DiceIsZeroForTheTruthWhateverIsSaidOfIgnoredPixels) {
  const at::Tensor map = at::randint(-1, 3, {2, 6, 5}, at::kLong);
  const at::Tensor logits = 100 * at::one_hot(map.abs(), 3).permute({0, 3, 1, 2}).to(at::kDouble);
  EXPECT_NEAR(mean_of("dice", logits, {.fields = {{kClassMap, map}}}), 0, 1e-12);
  EXPECT_GT(mean_of("dice", logits.roll(1, 1), {.fields = {{kClassMap, map}}}), 0.9);
}

TEST_F(Losses, FocalsGradientIsFiniteWhereTheModelIsCertain) {
  const at::Tensor logits = at::tensor({900.0, -900.0, -900.0, 900.0}).view({2, 2}).requires_grad_();
  for (const Batch& batch :
       {Batch{.labels = at::tensor({0L, 0L})}, Batch{.fields = {{kMultiHot, at::ones({2, 2})}}}}) {
    const at::Tensor sum = new_loss("{name: focal, gamma: 0.5}", 2)->sum({.logits = logits}, batch, 0);
    EXPECT_TRUE(torch::autograd::grad({sum}, {logits})[0].isfinite().all().item<bool>());
  }
}

TEST_F(Losses, ClassWeightsThatDoNotFitAreRefused) {
  const std::map<std::string, std::string> cases = {{"[1, 2]", "has 2 numbers, but there are 3 classes"},
                                                    {"{cat: 2}", "names the class 'cat'"},
                                                    {"[1, -1, 1]", "must not be negative"},
                                                    {"balance", "expected balanced"}};
  for (const auto& [given, message] : cases)
    EXPECT_THAT(
        refusal([&, text = given] { new_loss("{name: cross_entropy, class_weights: " + text + "}", 3); }),
        HasSubstr(message));
}

}  // namespace
}  // namespace dtengine::test
