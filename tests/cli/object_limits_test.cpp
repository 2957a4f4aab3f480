// The limits of detectors and their metric, on images with many objects.
#include <cstdlib>

#include "dtengine/io/formats.h"
#include "dtengine/random.h"
#include "engine/config/compose.h"
#include "engine/config/stored.h"
#include "engine/model/weights_source.h"
#include "tests/support/cli_fixture.h"

namespace dtengine::test {
namespace {

class DenseObjects : public Cli {
 protected:
  DenseObjects() {
    write_grid("dense", 12);
    write_grid("usual", 10);
    scratch.write("grid.yaml", R"(
device: cpu
model: {name: mask_rcnn, backbone: {name: resnet, depth: 18, base_width: 8}, masks: false, fpn_width: 8, box_width: 8,
        roi_samples: 8, min_score: 0, rpn: {anchor_size: 4}}
data:
  batch_size: 2
  train: {dataset: {name: yolo, file: dense/data.yaml}}
  val: {dataset: {name: yolo, file: dense/data.yaml}}
optimizer: {name: sgd, lr: 0.001}
train: {length: 1 step}
)");
  }

  /// Images with `side` x `side` objects.
  void write_grid(const std::string& folder, int side) const {
    std::string labels;
    for (int i = 0; i < side * side; ++i) {
      const std::div_t cell = std::div(i, side);
      labels += concat("0 ", (cell.rem + 0.5) / side, ' ', (cell.quot + 0.5) / side, " 0.06 0.06\n");
    }
    Rng rng(side);
    for (const char* name : {"train/0", "train/1", "val/0"}) {
      Image image({64, 64}, 3);
      const int64_t brightest = rng.integer(20, 255);
      for (uint8_t& level : image.bytes()) level = rng.integer(0, brightest);
      scratch.write(concat(folder, "/images/", name, ".png"), encode_png(image));
      scratch.write(concat(folder, "/labels/", name, ".txt"), labels);
    }
    scratch.write(folder + "/data.yaml", "train: images/train\nval: images/val\nnames: [cell]\n");
  }

  Outcome train(const Arguments& more = {}) const {
    return dtengine(Arguments{"run", "grid.yaml", "output_dir=run"} + more);
  }

  static std::string value_in(const std::string& config, const std::string& key) {
    Problems problems;
    return find_key(parse_stored(config, {}, problems), key)->summary();
  }
  std::string stored(const std::string& key) const {
    return value_in(read_text(scratch / "run/config.yaml"), key);
  }

  const Arguments usual_data = {"data.train.dataset.file=usual/data.yaml",
                                "data.val.dataset.file=usual/data.yaml"};
};

TEST_F(DenseObjects, RaiseTheLimitsThatTheConfigLeavesOpen) {
  ASSERT_THAT(train(), ends_with(0, {"an image has 144 objects", "model.rpn.test_proposals to 1500",
                                     "model.max_detections to 300", "eval.metrics.0.max_detections to 300"}));
  EXPECT_EQ(stored("model.rpn.train_proposals"), "2000");
  EXPECT_EQ(stored("eval.metrics.0.max_detections"), "300");
  EXPECT_EQ(value_in(read_weights_file(scratch / "run/final.safetensors").config, "model.max_detections"),
            "300");
  const Outcome found = dtengine({"predict", "run/final.safetensors", "dense/images/val/0.png", "--json"});
  ASSERT_THAT(found, ends_with(0));
  EXPECT_EQ(Json::parse(found.out)["instances"].size(), 300);
  EXPECT_THAT(train(), ends_with(0, {"already finished"}));
}

TEST_F(DenseObjects, RaiseTheBoxesThatSsdTakesIntoNms) {
  ASSERT_THAT(train({"model={}",
                     "model={name: ssd, size: 64, extra_width: 8, backbone: {name: resnet, depth: 18, "
                     "base_width: 8}}"}),
              ends_with(0));
  EXPECT_EQ(stored("model.max_detections"), "300");
  EXPECT_EQ(stored("model.proposals"), "1500");
}

TEST_F(DenseObjects, LeaveTheLimitsThatTheUserSets) {
  ASSERT_THAT(train({"model.max_detections=144", "model.rpn={train_proposals: 50, test_proposals: 150}",
                     "eval.metrics={name: coco_map, max_detections: 100}"}),
              ends_with(0, {"an image has 144 objects, but eval.metrics.0.max_detections is 100"}));
  EXPECT_EQ(stored("model.max_detections"), "144");
  EXPECT_EQ(stored("model.rpn.test_proposals"), "150");
  EXPECT_EQ(stored("eval.metrics.0.max_detections"), "100");
  EXPECT_THAT(dtengine({"eval", "run"}), ends_with(0, {"but eval.metrics.0.max_detections is 100"}));
}

TEST_F(DenseObjects, RefuseALimitOfTheUsersThatCannotHoldThemUnlessTheRunHasBegun) {
  const Arguments too_low = {"model.max_detections=100", "model.rpn.test_proposals=143"};
  EXPECT_THAT(train(too_low),
              ends_with(2, {"model.max_detections: 100 is too few, since an image has 144 objects",
                            "model.rpn.test_proposals: 143 is too few", "at least 144"}));
  ASSERT_THAT(train(too_low + usual_data), ends_with(0));
  EXPECT_THAT(dtengine({"eval", "run", "data.val.dataset.file=dense/data.yaml"}),
              ends_with(0, {"model.rpn.test_proposals to 1500", "model.max_detections to 300"}));
  EXPECT_THAT(train(too_low + Arguments{"train.length=2 steps", "--allow-changes"}),
              ends_with(0, {"resuming after step 1", "but model.max_detections is 100"}));
}

TEST_F(DenseObjects, GetAQueryEachUnlessTheWeightsHaveFewer) {
  const Arguments detr = {"model={}",
                          "model={name: detr, width: 8, heads: 1, mlp_width: 8, encoder_layers: 0, "
                          "decoder_layers: 1, backbone: {name: resnet, depth: 18, base_width: 8}}"};
  EXPECT_THAT(train(detr + Arguments{"model.queries=100"}), ends_with(2, {"model.queries: 100 is too few"}));
  ASSERT_THAT(train(detr), ends_with(0, {"model.queries to 300"}));
  EXPECT_EQ(weights("run").at("query_position_embeddings.weight").size(0), 300);
  EXPECT_THAT(train(detr), ends_with(0, {"already finished"}));

  write_grid("denser", 18);
  EXPECT_THAT(dtengine({"eval", "run", "data.val.dataset.file=denser/data.yaml"}),
              ends_with(0, {"324 objects, but the weights were trained with 300 queries"}));
}

TEST_F(DenseObjects, AMetricCountsAllThatTheModelGives) {
  ASSERT_THAT(train({"model.max_detections=1000", "eval.metrics=coco_map"}), ends_with(0));
  EXPECT_EQ(stored("eval.metrics.0.max_detections"), "1000");
}

TEST_F(DenseObjects, UsualDataKeepsTheDefaultsAndOnlyAnEvaluationOnOtherDataRaisesThem) {
  ASSERT_THAT(train(usual_data), ends_with(0));
  EXPECT_THAT(dtengine({"eval", "run", "data.val.dataset.file=dense/data.yaml"}),
              ends_with(0, {"model.max_detections to 300", "eval.metrics.0.max_detections to 300"}));
  ASSERT_THAT(train({"train.length=2 steps", "--allow-changes"}), ends_with(0, {"resuming after step 1"}));
  EXPECT_EQ(stored("model.max_detections"), "100");
  EXPECT_EQ(stored("model.rpn.test_proposals"), "1000");
  EXPECT_EQ(stored("eval.metrics.0.max_detections"), "100");
}

}  // namespace
}  // namespace dtengine::test
