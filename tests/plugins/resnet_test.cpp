#include <torch/torch.h>

#include "dtengine/tuning.h"
#include "engine/model/weights.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

std::shared_ptr<Model> resnet(int depth, int64_t classes) {
  return new_model(concat("{name: resnet, label_smoothing: 0.1, depth: ", depth, "}"), classes);
}

TEST(ResNet, HasThePublishedParameterCounts) {
  // torchvision's documented counts, and the CIFAR forms' with projection shortcuts.
  const std::map<int, int64_t> counts = {{18, 11'689'512},  {34, 21'797'672},  {50, 25'557'032},
                                         {101, 44'549'160}, {152, 60'192'808}, {20, 272'474},
                                         {32, 466'906},     {56, 855'770}};
  for (const auto& [depth, expected] : counts) {
    int64_t count = 0;
    for (const at::Tensor& parameter : resnet(depth, expected > 1'000'000 ? 1000 : 10)->parameters())
      count += parameter.numel();
    EXPECT_EQ(count, expected) << "depth " << depth;
  }
}

TEST(ResNet, HasTorchvisionsNames) {
  const NamedTensors weights = weights_of(*resnet(50, 1000));
  EXPECT_EQ(weights.size(), 320);
  for (const char* name : {"conv1.weight", "bn1.num_batches_tracked", "layer1.0.downsample.0.weight",
                           "layer2.0.downsample.1.running_var", "layer4.2.bn3.bias", "fc.bias"}) {
    EXPECT_TRUE(weights.contains(name)) << name;
  }
}

TEST(ResNet, TunedPathAgreesWithPlainFloat64) {
  torch::manual_seed(0);
  const auto tuned = resnet(20, 10);
  const auto plain = resnet(20, 10);
  load_weights(*plain, weights_of(*tuned));
  plain->to(at::kDouble);
  Batch batch{.images = {.pixels = at::randn({8, 3, 32, 32})},
              .labels = at::randint(10, {8}, at::kLong),
              .objective = mean_cross_entropy};

  const at::Tensor loss = tuned->losses(batch).losses.at("cross_entropy");
  const at::Tensor logits = tuned->predict(batch.images).logits;
  enable_tuned_kernels(false);
  batch.images.pixels = batch.images.pixels.to(at::kDouble);
  const at::Tensor exact_logits = plain->predict(batch.images).logits;
  enable_tuned_kernels(true);

  const at::Tensor log_p = exact_logits.log_softmax(1);
  EXPECT_LT(relative_error(logits, exact_logits), 1e-4);
  EXPECT_LT(
      relative_error(loss, -(0.9 * log_p.gather(1, batch.labels.unsqueeze(1)).mean()) - (0.1 * log_p.mean())),
      1e-5);
}

}  // namespace
}  // namespace dtengine::test
