#include "tools/train/named_model.h"

#include "engine/config/compose.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

bool keeps_weights(const std::string& model, const std::string& assignment, bool may_be_backbone = false) {
  Problems problems;
  Value given = Value::map();
  apply_overrides(given, {assignment}, problems);
  return keeps_pretrained_weights(model, given, may_be_backbone, registry());
}

TEST(NamedModel, KeepsItsPretrainedWeightsUnlessTheyCannotFit) {
  EXPECT_TRUE(keeps_weights("resnet18", "model.label_smoothing=0.1"));
  EXPECT_FALSE(keeps_weights("resnet", "model.depth=20"));
  EXPECT_FALSE(keeps_weights("resnet18", "weights=null"));
  EXPECT_TRUE(keeps_weights("detr", "model.min_score=0.2", /*may_be_backbone=*/true));
}

TEST(NamedModel, ABackboneKeepsItsWeightsUnderTheOptionsOfTheModelAroundIt) {
  EXPECT_TRUE(keeps_weights("mobilenet_v3", "model.width=16", /*may_be_backbone=*/true));
  EXPECT_FALSE(keeps_weights("mobilenet_v3", "model.backbone.width=0.5", /*may_be_backbone=*/true));
  EXPECT_FALSE(keeps_weights("resnet18", "model.backbone.weights=null", /*may_be_backbone=*/true));
}

}  // namespace
}  // namespace dtengine::test
