// What weights bring with them, and what is refused when they do not say enough.
#include <torch/torch.h>

#include "tests/support/helpers.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

constexpr const char* kModel = "model={name: resnet, depth: 20, base_width: 8}";

class Pretrained : public Photos {
 protected:
  Pretrained() {
    scratch.write("bare.yaml", "threads: 1\nmodel: {name: resnet, depth: 20, base_width: 8}\n");
    EXPECT_THAT(train("run", {kModel, "train.length=4 steps"}), ends_with(0));
    trained = weights("run");
  }

  Outcome predict(const std::string& target, const Arguments& more = {}) const {
    return dtengine(Arguments{"predict", target, "data/val/red/24.png", "--json", "--logits"} + more);
  }
  Json logits(const std::string& target, const Arguments& more = {}) const {
    const Outcome outcome = predict(target, more);
    EXPECT_THAT(outcome, ends_with(0));
    return outcome.status == 0 ? Json::parse(outcome.out).at("logits") : Json();
  }

  /// The overrides that load them.
  Arguments saved(const NamedTensors& tensors) const {
    write_safetensors(scratch / "foreign.safetensors", {.tensors = tensors});
    return {"weights=foreign.safetensors", "model.num_classes=3", "data.normalize={mean: 0.5, std: 0.25}"};
  }
  NamedTensors under(const std::string& prefix, double scale = 1) const {
    NamedTensors tensors;
    for (const auto& [name, tensor] : trained)
      tensors[prefix + name] = name == "fc.weight" ? tensor * scale : tensor;
    return tensors;
  }
  static NamedTensors joined(NamedTensors first, NamedTensors second) {
    first.merge(second);
    return first;
  }

  NamedTensors trained;
};

TEST_F(Pretrained, OursBringTheirPreprocessingAndClasses) {
  EXPECT_EQ(logits("bare.yaml", {"weights=run/final.safetensors"}), logits("run"));
  EXPECT_THAT(predict("bare.yaml", {"weights=run", "data.normalize.std=1"}),
              ends_with(0, {"differs from that of the weights", "\"red\""}));
  EXPECT_THAT(predict("bare.yaml", {saved(trained).front(), "model.num_classes=3"}),
              ends_with(2, {"data.normalize={mean: [0.485, 0.456, 0.406]"}));
}

TEST_F(Pretrained, AHubFoldersConfigGivesThemAndNamesTheArchitecture) {
  make_folder(scratch / "hub");
  write_safetensors(scratch / "hub/model.safetensors", {.tensors = trained});
  const auto describe = [&](const char* architecture) {
    scratch.write("hub/config.json",
                  concat(R"({"architecture": ")", architecture, R"(", "label_names": ["b", "g", "r"],
        "pretrained_cfg": {"input_size": [3, 6, 6], "crop_pct": 0.6, "interpolation": "bicubic", "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}})"));
  };
  describe("resnet20");
  EXPECT_EQ(logits("bare.yaml", {"weights=hub"}),
            logits("run", {"data.normalize={mean: [0.1, 0.2, 0.3], std: [0.5, 0.6, 0.7]}",
                           "data.val.transforms=[{name: resize, size: 10, interpolation: bicubic}, {name: "
                           "center_crop, size: 6}]"}));
  EXPECT_THAT(predict("bare.yaml", {"weights=hub"}), ends_with(0, {R"("name":"g")"}));
  describe("resnetblur20");
  EXPECT_THAT(predict("bare.yaml", {"weights=hub"}),
              ends_with(2, {"'resnetblur20', which this model does not compute"}));
}

TEST_F(Pretrained, WrappersExtrasAndAveragesAreSeenThrough) {
  NamedTensors sequential = under("backbone.");
  for (const std::string name : {"weight", "bias"})
    sequential["head.1." + name] = sequential.extract("backbone.fc." + name).mapped();
  NamedTensors body = under("body.");
  std::erase_if(body, [](const auto& entry) { return entry.first.starts_with("body.fc."); });
  const Json expected = logits("run");
  for (const NamedTensors& tensors : {under("module.net."), joined(body, under("net.")),
                                      joined(trained, {{"criterion.weight", at::ones({3})}}), sequential,
                                      joined(under("model.", 2), under("model_ema.module."))})
    EXPECT_EQ(logits("bare.yaml", saved(tensors)), expected) << tensors.begin()->first;

  const Arguments two = saved(joined(under("encoder_q."), under("encoder_k.", 2)));
  EXPECT_THAT(predict("bare.yaml", two), ends_with(2, {"model.weights_prefix="}));
  EXPECT_EQ(logits("bare.yaml", two + Arguments{"model.weights_prefix=encoder_q"}), expected);
  EXPECT_THAT(
      predict("bare.yaml", saved(joined(trained, {{"layer1.3.conv1.weight", at::ones({8, 8, 3, 3})}}))),
      ends_with(2, {"layer1.3.conv1.weight"}));
}

TEST_F(Pretrained, AMissingHeadIsTrainedButNeverUsed) {
  std::erase_if(trained, [](const auto& entry) { return entry.first.starts_with("fc."); });
  const Arguments headless = saved(trained) + Arguments{kModel};
  EXPECT_THAT(train("tuned", headless), ends_with(0, {"start afresh: fc.bias, fc.weight"}));
  for (const Arguments& command : {Arguments{"eval", "photos.yaml"},
                                   {"predict", "photos.yaml", "data/val/red/24.png"},
                                   {"export", "photos.yaml", "--out", "out.pt"}}) {
    EXPECT_THAT(dtengine(command + headless), ends_with(2, {"would be random"}));
    EXPECT_FALSE(fs::exists(scratch / "out.pt"));
    EXPECT_THAT(dtengine(command + headless + Arguments{"--allow-untrained"}), ends_with(0));
  }
}

TEST_F(Pretrained, ColourKernelsAreSummedForGreyImages) {
  ASSERT_THAT(train("grey", {kModel, "weights=run", "optimizer.lr=0",
                             "data={train: {dataset: {grey: true}}, val: null}"}),
              ends_with(0, {"summed over its colours"}));
  EXPECT_LT(
      relative_error(weights("grey").at("conv1.weight"), trained.at("conv1.weight").sum(1, /*keepdim=*/true)),
      1e-6);
}

TEST_F(Pretrained, NothingUnderAFrozenModuleChanges) {
  ASSERT_THAT(
      train("tuned", {kModel, "weights=run", "optimizer.freeze=[conv1, bn1, layer1]", "eval.precise_bn=2"}),
      ends_with(0));
  for (const auto& [name, tensor] : weights("tuned")) {
    const bool is_frozen = name.starts_with("conv1") || name.starts_with("bn1") || name.starts_with("layer1");
    if (!name.ends_with("num_batches_tracked")) {
      EXPECT_EQ(at::equal(tensor, trained.at(name)), is_frozen) << name;
    }
  }
}

TEST_F(Pretrained, ValidationsTransformsFollowFromTrainingsAndAreStored) {
  const auto stored = [&](const std::string& name) {
    const std::string text = read_text(scratch / name / "config.yaml");
    return text.substr(text.find("  val:"));
  };
  ASSERT_THAT(
      train("cropped", {"data.train.transforms=[{name: random_resized_crop, size: 28}, horizontal_flip]"}),
      ends_with(0));
  EXPECT_THAT(stored("cropped"),
              testing::ContainsRegex("name: resize.*size: \\[32\\].*name: center_crop.*size: \\[28, 28\\]"));
  EXPECT_THAT(stored("cropped"), testing::Not(testing::HasSubstr("horizontal_flip")));
  EXPECT_THAT(stored("run"), testing::ContainsRegex("name: resize.*size: \\[8, 8\\]"));
}

}  // namespace
}  // namespace dtengine::test
