// `export --end-to-end` and `export --embeddings`, beside `predict` of the run.
#include "dtengine/io/picture.h"
#include "tests/onnx/export_fixture.h"
#include "tests/support/small_models.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;
using testing::Key;

class EndToEnd : public ExportedRun {
 protected:
  EndToEnd() {
    for (const Size size : {Size{61, 95}, {130, 71}, {48, 48}, {21, 30}})
      photos_.push_back(draw_image(static_cast<int>(photos_.size()), size));
  }

  static Arguments transforms(const std::string& list) { return {"data.val.transforms=[" + list + ']'}; }

  /// By the runtime's name, the outputs for each photo.
  std::map<std::string, std::vector<NamedTensors>> answers_of_file(const Arguments& more) const {
    return run_everywhere(exported(more + Arguments{"--end-to-end"}), photos_);
  }

  Outcome export_with(const Arguments& more) const {
    return dtengine(Arguments{"export", "run", "--out", "model.onnx", "--end-to-end"} + more);
  }

  void expect_probabilities_of_predict(const Arguments& more, const Arguments& for_all_classes) const {
    const std::vector<Json> answers = predicted(more + for_all_classes);
    for (const auto& [runtime, outputs] : answers_of_file(more)) {
      EXPECT_THAT(outputs.front(), ElementsAre(Key("probabilities")));
      for (int i = 0; i < kImages; ++i) {
        const at::Tensor& probabilities = outputs[i].at("probabilities");
        ASSERT_THAT(probabilities.sizes(), ElementsAre(answers[i]["classes"].size()));
        for (const Json& each : answers[i]["classes"])
          EXPECT_NEAR(probabilities[each["index"].get<int>()].item<double>(), each["score"], 1e-3) << runtime;
      }
      EXPECT_GT((outputs[0].at("probabilities") - outputs[1].at("probabilities")).abs().max().item<double>(),
                0.01);
    }
  }

  /// Gives the values that the maps have.
  std::set<int64_t> expect_class_maps_of_predict(const Arguments& more) const {
    predicted(more + Arguments{"--masks", "masks"});
    std::set<int64_t> values;
    for (const auto& [runtime, outputs] : answers_of_file(more)) {
      for (int i = 0; i < kImages; ++i) {
        const Image mask = Picture(read_bytes(scratch / concat("masks/", i, ".png"))).decode();
        const at::Tensor& map = outputs[i].at("class_map");
        EXPECT_EQ(map.sizes(), photos_[i].sizes().slice(0, 2));
        // A mask's file has 255 for -1.
        EXPECT_LE(pixels_of(mask).select(2, 0).ne(map.remainder(256)).sum().item<int64_t>(),
                  map.numel() / 200)
            << runtime << ' ' << i;
        for (const int64_t value : numbers_in(map.flatten())) values.insert(value);
      }
    }
    return values;
  }

  static void expect_object(const NamedTensors& found, int64_t row, const Json& expected) {
    EXPECT_NEAR(found.at("scores")[row].item<double>(), expected["score"], 1e-3);
    EXPECT_EQ(found.at("labels")[row].item<int64_t>(), expected["index"]);
    const at::Tensor box = at::tensor(expected["box"].get<std::vector<double>>());
    EXPECT_LT((found.at("boxes")[row] - box).abs().max().item<double>(), 0.1);
    if (!expected.contains("mask")) return;
    const Mask ours = Mask::from_image(image_of(found.at("masks")[row].unsqueeze(2).to(at::kByte)));
    const Mask theirs = Mask::from_text(ours.size(), expected["mask"]["counts"].get<std::string>());
    EXPECT_LE(ours.area() + theirs.area() - (2 * ours.overlap(theirs)), 2);
  }

  /// Gives how many there are.
  size_t expect_objects_of_predict(const Arguments& more) const {
    const std::vector<Json> answers = predicted(more);
    for (const auto& [runtime, outputs] : answers_of_file(more)) {
      for (int i = 0; i < kImages; ++i) {
        SCOPED_TRACE(concat(runtime, ' ', i));
        const Json& objects = answers[i]["instances"];
        EXPECT_THAT(outputs[i].at("boxes").sizes(), ElementsAre(objects.size(), 4));
        for (int64_t row = 0; row < std::ssize(objects); ++row) expect_object(outputs[i], row, objects[row]);
      }
    }
    size_t count = 0;
    for (const Json& answer : answers) count += answer["instances"].size();
    return count;
  }

  std::vector<at::Tensor> photos_;
};

TEST_F(EndToEnd, AClassifierGivesTheProbabilitiesOfPredict) {
  train(small_models().at("resnet"), "", {"eval.precise_bn=2"});
  const Arguments cropping =
      transforms("{name: resize, size: 55, interpolation: bicubic}, {name: center_crop, size: 48}");
  expect_probabilities_of_predict(cropping, {"--top=100"});
  expect_probabilities_of_predict(cropping + Arguments{"--size=40,56"}, {"--top=100"});
}

TEST_F(EndToEnd, AMultiLabelModelGivesThoseOfPredictAtEachImagesOwnShape) {
  train(small_models().at("resnet"), "multi_hot", {"eval.precise_bn=2"});
  expect_probabilities_of_predict({}, {"--min-score=0"});
}

TEST_F(EndToEnd, ASegmenterGivesTheClassMapsOfPredict) {
  train(small_models().at("unet"), "class_map", {"eval.precise_bn=2"});
  EXPECT_GT(expect_class_maps_of_predict({}).size(), 1);
  EXPECT_FALSE(expect_class_maps_of_predict(transforms("{name: letterbox, size: [40, 56]}")).contains(-1));
  EXPECT_TRUE(
      expect_class_maps_of_predict(transforms("{name: resize, size: 40}, {name: center_crop, size: 36}"))
          .contains(-1));
}

TEST_F(EndToEnd, ASegmenterThatWasTrainedOnCropsCutsAndBlendsItsTiles) {
  train(small_models().at("unet"), "class_map",
        {"eval.precise_bn=2", "data.train.transforms=[{name: object_crop, size: 32}]"});
  EXPECT_GT(expect_class_maps_of_predict({}).size(), 1);
  EXPECT_GT(expect_class_maps_of_predict(transforms("{name: resize, size: [44, 40]}")).size(), 1);
}

TEST_F(EndToEnd, ADetectorGivesTheBoxesAndMasksOfPredict) {
  train(small_models().at("mask_rcnn"), "objects", {"eval.precise_bn=2"});
  const Arguments boxing = transforms("{name: letterbox, size: 64}");
  // Some boxes lie wholly in the padding.
  EXPECT_THAT(expect_objects_of_predict(boxing + Arguments{"model.max_detections=20"}),
              testing::AllOf(testing::Gt(0), testing::Lt(20 * kImages)));
  EXPECT_EQ(expect_objects_of_predict(boxing + Arguments{"model.min_score=0.99"}), 0);
  EXPECT_EQ(expect_objects_of_predict(transforms("{name: resize, size: 40, max_size: 64}")), 5 * kImages);
}

TEST_F(EndToEnd, APluginsTaskGivesItsOwnOutputsUnlessTheyDisagreeWithItsAnswers) {
  train(small_models().at("resnet"), "", {"eval.precise_bn=2"});
  const Arguments plugin = {concat("plugin_paths=['", fixture("pixel_models").string(), "']"),
                            "--size=48,48"};
  EXPECT_THAT(export_with(plugin + Arguments{"task={name: mean_logit, export_error: 0.1}"}),
              ends_with(2, {"output 'mean' would differ", "'mean_logit'"}));
  const Arguments faultless = plugin + Arguments{"task=mean_logit"};
  const std::vector<Json> answers = predicted(faultless);
  OnnxSession session(exported(faultless + Arguments{"--end-to-end"}));
  for (int i = 0; i < kImages; ++i)
    EXPECT_NEAR(session.run(photos_[i]).at("mean").item<double>(), answers[i]["mean"], 1e-4);
}

TEST_F(EndToEnd, EmbeddingsAreThoseOfPredictAndCostNoSecondPass) {
  train(small_models().at("resnet"), "", {"eval.precise_bn=2"});
  const Arguments resizing = transforms("{name: resize, size: [48, 48]}");
  predicted(resizing + Arguments{"--embeddings", "all.npy"});
  constexpr size_t kHeaderBytes = 128;
  std::string rows = read_text(scratch / "all.npy").substr(kHeaderBytes);
  const at::Tensor expected =
      at::from_blob(rows.data(), {kImages, std::ssize(rows) / kImages / 4}, at::kFloat);
  for (const auto& [runtime, outputs] : answers_of_file(resizing + Arguments{"--embeddings"})) {
    for (int i = 0; i < kImages; ++i)
      EXPECT_LT(relative_error(outputs[i].at("embeddings"), expected[i]), 2e-3) << runtime;
  }

  const std::string plain = exported({"--raw-pixels", "--embeddings"});
  const NamedTensors outputs = OnnxSession(plain).run(photos_[2].expand({3, -1, -1, -1}));
  ASSERT_THAT(outputs, ElementsAre(Key("embeddings"), Key("logits")));
  EXPECT_THAT(outputs.at("embeddings").sizes(), ElementsAre(3, expected.size(1)));
  EXPECT_LT(relative_error(outputs.at("embeddings")[2], expected[2]), 1e-4);
  EXPECT_LT(plain.size(), exported({"--raw-pixels"}).size() + 1000);
}

TEST_F(EndToEnd, WhatAGraphCannotDoIsRefusedByName) {
  train(small_models().at("ssd"), "objects");
  const Arguments plugins = {concat("plugin_paths=['", fixture("own_transforms").string(), "', '",
                                    fixture("pixel_models").string(), "']")};
  const std::string resize = "{name: resize, size: [48, 48]}";
  EXPECT_THAT(export_with(transforms(resize + ", {name: horizontal_flip, probability: 1}")),
              ends_with(2, {"'horizontal_flip'", "cannot be put in a graph"}));
  EXPECT_THAT(export_with(plugins + transforms("{name: trim, mode: other_export}, " + resize)),
              ends_with(2, {"'trim'", "other pixels"}));
  EXPECT_THAT(export_with(plugins + transforms(resize) + Arguments{"task=count_regions"}),
              ends_with(2, {"'count_regions'", "declares no outputs"}));
  EXPECT_THAT(export_with(transforms(resize) + Arguments{"data.val.tile=32"}),
              ends_with(2, {"tiles of 32x32", "data.val.tile=off"}));
  EXPECT_THAT(export_with({}), ends_with(2, {"images of many sizes", "add --size H,W"}));
  EXPECT_THAT(export_with({"--size=48", "--embeddings"}), ends_with(2, {"has no pooled features"}));
  EXPECT_FALSE(fs::exists(scratch / "model.onnx"));
  EXPECT_THAT(export_with(plugins + transforms("trim, " + resize)), ends_with(0));
}

}  // namespace
}  // namespace dtengine::test
