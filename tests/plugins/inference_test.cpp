#include <torch/torch.h>

#include "dtengine/backbone.h"
#include "dtengine/layers/norm.h"
#include "dtengine/tuning.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

std::shared_ptr<BackboneModel> new_backbone(const std::string& yaml) {
  torch::manual_seed(0);
  return std::dynamic_pointer_cast<BackboneModel>(new_model(yaml, 10));
}

TEST(Inference, AgreesWithFloat64AndGivesAnImageTheBitsThatItHasInABatch) {
  const at::NoGradGuard no_grad;
  const BatchInvariance whatever_the_batch;
  for (const char* yaml : {"{name: mobilenet_v3, variant: small}", "{name: efficientnet, same_padding: true}",
                           "{name: resnet, depth: 18}", "{name: vit, width: 24, depth: 2, heads: 2}"}) {
    const auto model = new_backbone(yaml);
    const at::Tensor pixels = at::randn({3, 3, 96, 80});
    // With the statistics that they start with, deep networks' activations fade away.
    for (const auto& module : model->modules(/*include_self=*/false)) {
      if (auto* norm = module->as<BatchNorm>()) norm->bias.normal_(0, 0.3);
    }
    model->eval();
    const at::Tensor logits = model->logits(pixels);
    EXPECT_TRUE(at::equal(model->logits(pixels.slice(0, -1)), logits.slice(0, -1))) << yaml;
    model->to(at::kDouble);
    EXPECT_LT(
        relative_error(logits, model->forward_head(model->forward_features(pixels.to(at::kDouble)), false)),
        1e-5)
        << yaml;
  }
}

TEST(Vit, LogitsFromTheHeadsTokensHaveTheGradientsOfTheWholeLastBlock) {
  for (const char* form : {"dinov2", "deit_distilled"}) {
    const auto model = new_backbone(concat("{name: vit, form: ", form, ", width: 16, depth: 2, heads: 2}"));
    const at::Tensor pixels = at::randn({2, 3, 48, 48});
    const auto gradients_of = [&](const at::Tensor& logits) {
      std::vector<at::Tensor> all = torch::autograd::grad({logits.square().sum()}, model->parameters());
      for (at::Tensor& gradient : all) gradient = gradient.flatten();
      return at::cat(all);
    };
    EXPECT_LT(relative_error(gradients_of(model->logits(pixels)),
                             gradients_of(model->forward_head(model->forward_features(pixels), false))),
              1e-5)
        << form;
  }
}

}  // namespace
}  // namespace dtengine::test
