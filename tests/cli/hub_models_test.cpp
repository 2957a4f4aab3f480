// Weights whose config files say which model they are.
#include <torch/torch.h>

#include "engine/model/weights.h"
#include "tests/support/helpers.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

class HubModels : public Photos {
 protected:
  void publish(const std::string& model, const std::string& config) const {
    make_folder(scratch / "hub");
    write_safetensors(scratch / "hub/model.safetensors",
                      {.tensors = snapshot(weights_of(*new_model(model, 3)))});
    describe(config);
  }
  void describe(const std::string& config) const { scratch.write("hub/config.json", config); }
  static std::string of_timm(const std::string& architecture) {
    return R"({"architecture": ")" + architecture + R"(", "label_names": ["blue", "green", "red"],
               "pretrained_cfg": {"input_size": [3, 32, 32], "mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}})";
  }
  std::string stored_config(const std::string& name) const {
    return read_text(scratch / name / "config.yaml");
  }
};

TEST_F(HubModels, AreAModelOnTheirOwnAndResumeWithoutTheirFiles) {
  publish("{name: mobilenet_v2, width: 0.35}", of_timm("mobilenetv2_035"));
  EXPECT_THAT(dtengine({"predict", "hub", "data/val/red/24.png"}),
              ends_with(0, {"{name: mobilenet_v2, width: 0.35}", "green"}));

  const Arguments arguments = {"model=null", "model.dropout=0.5", "weights=hub"};
  ASSERT_THAT(train("whole", arguments), ends_with(0));
  EXPECT_THAT(stored_config("whole"),
              testing::AllOf(testing::HasSubstr("width: 0.35"), testing::HasSubstr("dropout: 0.5")));
  ASSERT_THAT(train("broken", arguments + Arguments{"train.time_limit=0.001 s"}),
              ends_with(0, {"time_limit"}));
  move("hub", "gone");
  ASSERT_THAT(train("broken", arguments), ends_with(0, {"resuming"}));
  expect_same_run("broken", "whole");
  EXPECT_THAT(train("next", {"model=null", "weights=whole", "train.length=1 step"}),
              ends_with(0, {"is that of the weights", "mobilenet_v2"}));
}

TEST_F(HubModels, GiveABackboneAndTheOptionsThatAConfigLeavesOut) {
  publish(
      "{name: vit, width: 8, depth: 2, heads: 2, mlp_width: 12, patch_size: 4, image_size: 8}",
      R"({"model_type": "vit", "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12,
              "patch_size": 4, "image_size": 8, "layer_norm_eps": 1e-12, "hidden_act": "gelu"})");
  const Arguments common = {"model=null", "data.normalize={mean: 0.5, std: 0.5}", "train.length=1 step"};
  ASSERT_THAT(train("named", common + Arguments{"model=vit", "weights=hub"}), ends_with(0));
  EXPECT_THAT(stored_config("named"), testing::HasSubstr("norm_eps: 0.000000000001"));
  EXPECT_THAT(train("other", common + Arguments{"model={name: vit, heads: 4}", "weights=hub"}),
              ends_with(2, {"num_attention_heads: 2"}));
  EXPECT_THAT(train("huge", common + Arguments{"model={name: vit, width: 16384, depth: 256}"}),
              ends_with(2, {"ten billion parameters"}));

  scratch.write("unet.yaml", "model: {name: unet, num_classes: 2, backbone: {weights: hub}}\n");
  EXPECT_THAT(dtengine({"info", "unet.yaml", "--size", "32"}),
              ends_with(0, {"model.backbone is that of the weights", "backbone.blocks.1.attn.qkv"}));
}

TEST_F(HubModels, AnArchitectureThatWeLackIsNamedWithTheNearest) {
  publish("{name: resnet, depth: 20}", of_timm("efficientnetv2_rw_s"));
  EXPECT_THAT(dtengine({"info", "hub"}),
              ends_with(2, {"'efficientnetv2_rw_s'", "the nearest are efficientnet_b0"}));
  describe("{}");
  EXPECT_THAT(dtengine({"info", "hub"}), ends_with(2, {"do not say which model"}));
}

}  // namespace
}  // namespace dtengine::test
