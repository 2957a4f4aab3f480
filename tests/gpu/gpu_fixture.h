// These tests run on the mock GPU in a CPU build, and on a real one in a CUDA build.
#pragma once

#include "tests/support/ranks_fixture.h"

namespace dtengine::test {

inline const std::map<std::string, std::string>& small_models() {
  const std::string backbone =
      "backbone: {name: resnet, depth: 18, base_width: 8}, max_detections: 5, min_score: 0";
  static const std::map<std::string, std::string> kModels = {
      {"resnet", "{name: resnet, depth: 18, base_width: 8}"},
      {"repvgg", "{name: repvgg, variant: a0}"},
      {"mobilenet_v2", "{name: mobilenet_v2, width: 0.25, dropout: 0}"},
      {"mobilenet_v3", "{name: mobilenet_v3, variant: small, width: 0.25, dropout: 0}"},
      {"shufflenet_v2", "{name: shufflenet_v2, width: 0.5}"},
      {"vit", "{name: vit, form: dinov2, width: 16, depth: 2, heads: 2, patch_size: 7, image_size: 21}"},
      {"convnext", "{name: convnext, variant: atto}"},
      {"efficientnet", "efficientnet"},
      {"resnest", "{name: resnest, depth: 14, base_width: 8, attention: {type: non_local, blocks: layer1}}"},
      {"randwire", "{name: randwire, width: 4, nodes: 6, small_images: true}"},
      {"routed_randwire", "{name: randwire, width: 4, nodes: 6, small_images: true, routed: true}"},
      {"unet", "{name: unet, width: 4, backbone: {name: resnet, depth: 18, base_width: 8}}"},
      {"ssd", "{name: ssd, size: 48, extra_width: 8, " + backbone + "}"},
      // It samples all candidates, since a GPU draws them in another way than the CPU.
      {"mask_rcnn", "{name: mask_rcnn, fpn_width: 8, box_width: 16, mask_width: 8, roi_samples: 64, " +
                        backbone +
                        ", rpn: {anchor_size: 8, train_proposals: 12, test_proposals: 10, samples: 4096}}"}};
  return kModels;
}

inline std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& [name, model] : small_models()) names.push_back(name);
  return names;
}

class Gpu : public RanksFixture {
 protected:
  static bool is_mock() { return cuda::version() == "none"; }

  void SetUp() override {
    if (is_mock()) {
      program = program.parent_path() / "dtengine_on_mock_gpu";
    } else if (cuda::device_count() == 0) {
      GTEST_SKIP() << "needs a GPU";
    }
  }

  static bool is_detector(const std::string& name) { return name == "ssd" || name == "mask_rcnn"; }

  /// Three steps with blocks, EMA and, but for a detector, mixing.
  static Arguments recipe(const std::string& name, int batch_size = 8) {
    const std::string resize =
        name == "ssd" ? "{name: resize, size: [48, 48]}" : "{name: shortest_edge_resize, sizes: [48]}";
    const std::string data = is_detector(name)
                                 ? "{name: scenes, size: 64, size_jitter: 0.4, objects: [0, 2], length: "
                             : name == "unet" ? "{name: scenes, annotations: class_map, size: 64, length: "
                                              : "{name: synthetic, size: 32, length: ";
    return {"device=cuda",
            "model={}",
            "model=" + small_models().at(name),
            "data={}",
            concat("data={batch_size: ", batch_size, ", train: {dataset: ", data, "64}, transforms: [",
                   is_detector(name) ? resize
                   : name == "unet"  ? "cutmix"
                                     : "mixup",
                   "]}, val: {dataset: ", data, "3}}}"),
            name == "repvgg"         ? "blocks={name: repvgg, include: [stage0, stage1]}"
            : name == "efficientnet" ? "blocks={name: repvgg, include: blocks.1}"
                                     : "blocks=repvgg",
            "optimizer.lr=0.001",
            "loss_scaling.scale=64",
            "train={length: 3 steps, accumulate: 1, ema: {decay: 0.9}, log_every: 100 steps}"};
  }
};

}  // namespace dtengine::test
