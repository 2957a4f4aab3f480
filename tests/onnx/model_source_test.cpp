// `eval`, `predict`, `info` and `bench` with an ONNX file as the model. The reference is the same command
// with the run, which computes in LibTorch.
#include "dtengine/io/formats.h"
#include "engine/onnx_runtime/file_summary.h"
#include "engine/runlog/protobuf_field.h"
#include "tests/support/helpers.h"
#include "tests/support/task_models_fixture.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kValPhotos = "data.val.dataset={name: image_folder, root: data/val}";

void expect_near(const Json& actual, const Json& expected, double tolerance) {
  const Json flat = actual.flatten();
  const Json wanted = expected.flatten();
  ASSERT_EQ(flat.size(), wanted.size()) << actual << "\nis not\n" << expected;
  for (const auto& [key, value] : wanted.items()) {
    ASSERT_TRUE(flat.contains(key)) << key;
    if (value.is_number_float()) {
      EXPECT_NEAR(flat.at(key), value, tolerance * std::max(std::abs(value.get<double>()), 1.0)) << key;
    } else {
      EXPECT_EQ(flat.at(key), value) << key;
    }
  }
}

class OnnxAsModel : public TaskModels {
 protected:
  void export_run(const std::string& file, const Arguments& more = {}) const {
    ASSERT_THAT(dtengine(Arguments{"export", "run", "--out", file} + more), ends_with(0));
  }

  /// The lines that a command prints with --json, as one list.
  Json printed(const Arguments& arguments) const {
    const Outcome outcome = dtengine(arguments + Arguments{"--json"});
    EXPECT_THAT(outcome, ends_with(0));
    Json lines = Json::array();
    std::istringstream text(outcome.out);
    for (std::string line; std::getline(text, line);) lines.push_back(Json::parse(line));
    EXPECT_FALSE(lines.empty());
    return lines;
  }

  /// Into the folder `scenes`.
  void draw_scenes(const std::vector<Size>& sizes) const {
    for (int i = 0; const Size size : sizes) {
      const auto scenes =
          open_source(concat("{dataset: {name: scenes, seed: 7}, transforms: {name: resize, size: [",
                             size.height, ", ", size.width, "]}}"));
      scratch.write(concat("scenes/", i, ".png"), encode_png(scenes->load(i, Rng(0)).image));
      ++i;
    }
  }

  /// Protocol buffers merge what is appended, and a later entry of the metadata wins.
  static std::string metadata_entry(const std::string& key, const std::string& value) {
    constexpr int kMetadataField = 14;
    return protobuf_field(kMetadataField, protobuf_field(1, key) + protobuf_field(2, value));
  }

  static std::string without_metadata_key(std::string file, const std::string& key) {
    const size_t place = file.rfind(protobuf_field(1, key));
    EXPECT_NE(place, std::string::npos) << key;
    file.at(place + 2) = '_';
    return file;
  }
};

TEST_F(OnnxAsModel, APluginsClassifierIsScoredAndPredictsWithoutThePlugin) {
  ASSERT_THAT(train("run", {"data.normalize={mean: [0.4, 0.5, 0.6], std: [0.2, 0.3, 0.25]}"}), ends_with(0));
  const Json answers = printed({"predict", "run", "data/val", "--logits"});
  export_run("plain.onnx");
  export_run("raw.onnx", {"--raw-pixels"});
  for (const char* file : {"plain.onnx", "raw.onnx"}) {
    SCOPED_TRACE(file);
    expect_near(scores({file, kValPhotos}), result("run")["metrics"], 1e-4);
    expect_near(printed({"predict", file, "data/val", "--logits"}), answers, 1e-4);
  }

  const Json info = printed({"info", "raw.onnx"}).front();
  EXPECT_EQ(info["inputs"], Json::parse(R"([{"name": "images", "type": "uint8", "shape": ["N", 8, 8, 3]}])"));
  EXPECT_EQ(info["classes"], Json({"blue", "green", "red"}));
  EXPECT_THAT(dtengine({"bench", "plain.onnx", "--mode", "infer", "--iterations", "2", "threads=3"}),
              ends_with(0, {"3 threads, ONNX Runtime"}));
}

TEST_F(OnnxAsModel, ADetectorGivesTheRunsObjectsAndLabels) {
  ASSERT_THAT(train("run", mask_detector() + Arguments{"model.min_score=0.02"}), ends_with(0));
  draw_scenes({{48, 48}, {48, 48}});
  export_run("model.onnx");
  const Json answers = printed({"predict", "run", "scenes"});
  ASSERT_FALSE(answers.front()["instances"].empty());
  expect_near(printed({"predict", "model.onnx", "scenes", "--draw", "drawn", "--labels", "labels", "--format",
                       "coco"}),
              answers, 1e-3);
  EXPECT_EQ(contents("drawn").size(), 2);
  EXPECT_FALSE(contents("labels").empty());
  expect_near(scores({"model.onnx", "data.val.dataset={name: scenes, size: 48, length: 6}"}),
              result("run")["metrics"], 1e-3);
  EXPECT_THAT(dtengine({"predict", "model.onnx", "scenes", "--min-score", "0.01"}),
              ends_with(2, {"the graph drops detections below 0.02", "model.min_score"}));
}

TEST_F(OnnxAsModel, ASegmenterTilesAsTheRunDoes) {
  ASSERT_THAT(train("run", segmenter() + Arguments{"eval.precise_bn=2"}), ends_with(0));
  draw_scenes({{70, 110}});
  export_run("model.onnx");
  const Json answers = printed({"predict", "run", "scenes", "--tile", "auto"});
  ASSERT_GT(answers.front()["classes"].size(), 1);
  expect_near(printed({"predict", "model.onnx", "scenes", "--tile", "auto"}), answers, 1e-3);
}

TEST_F(OnnxAsModel, DynamicAndEndToEndDetectorsSeeEachImageAtItsOwnShape) {
  ASSERT_THAT(train("run", mask_detector() + Arguments{"eval.precise_bn=2"}), ends_with(0));
  draw_scenes({{40, 70}, {40, 70}, {61, 45}});
  const Json answers = printed({"predict", "run", "scenes"});
  ASSERT_FALSE(answers.back()["instances"].empty());
  for (const char* flag : {"--dynamic", "--end-to-end"}) {
    SCOPED_TRACE(flag);
    export_run("model.onnx", {flag});
    expect_near(printed({"predict", "model.onnx", "scenes"}), answers, 1e-3);
  }
}

TEST_F(OnnxAsModel, AnEndToEndSegmenterIsScoredAsTheRunIs) {
  ASSERT_THAT(train("run", segmenter() + Arguments{"eval.precise_bn=2",
                                                   "data.val.transforms=[{name: resize, size: [32, 40]}]"}),
              ends_with(0));
  export_run("model.onnx", {"--end-to-end"});
  const Arguments scored = {"model.onnx",
                            "data.val.dataset={name: scenes, size: 48, length: 6, annotations: class_map}"};
  expect_near(scores(scored), result("run")["metrics"], 1e-3);
  EXPECT_THAT(dtengine(Arguments{"eval", "--tile", "auto"} + scored),
              ends_with(2, {"is given each image whole"}));
}

/// The metadata is changed to name other transforms, which must make no difference.
TEST_F(OnnxAsModel, AnEndToEndClassifierPreparesItsOwnImagesAndGivesEmbeddings) {
  ASSERT_THAT(train("run", {"model={}", "model={name: resnet, depth: 20, base_width: 8}",
                            "data.val.transforms=[{name: resize, size: 12}, {name: center_crop, size: 10}]"}),
              ends_with(0));
  draw_scenes({{40, 70}, {61, 45}});
  export_run("model.onnx", {"--end-to-end", "--embeddings"});
  const std::string file = read_text(scratch / "model.onnx");
  std::string config = summarize_onnx(file).metadata.at("config");
  config.replace(config.find("[10, 10]"), 8, "[2, 2]");
  scratch.write("model.onnx", file + metadata_entry("config", config));

  expect_near(printed({"predict", "model.onnx", "scenes", "--embeddings", "ours.npy"}),
              printed({"predict", "run", "scenes", "--embeddings", "theirs.npy"}), 1e-4);
  const auto rows_in = [&](const char* name) {
    constexpr int64_t kHeaderBytes = 128;
    return at::tensor(read_bytes(scratch / name)).slice(0, kHeaderBytes).view(at::kFloat);
  };
  EXPECT_LT(relative_error(rows_in("ours.npy"), rows_in("theirs.npy")), 1e-4);
  expect_near(scores({"model.onnx", kValPhotos}), result("run")["metrics"], 1e-4);
  EXPECT_THAT(dtengine({"predict", "model.onnx", "scenes", "--logits"}),
              ends_with(2, {"gives probabilities"}));
  EXPECT_THAT(dtengine({"predict", "model.onnx", "scenes", "--size", "20"}),
              ends_with(2, {"resizes each image itself"}));
}

/// 0.2 copied the weights' metadata, so its transforms need not give the graph's size.
TEST_F(OnnxAsModel, AFileWithTheMetadataOf02GivesWhat02Gave) {
  const fs::path released = source_dir() / "tests/compatibility/0.2";
  fs::copy(released / "image.png", scratch / "image.png");
  ASSERT_THAT(dtengine({"export", released / "ssd.safetensors", "--out", "today.onnx"}), ends_with(0));
  const std::string file = without_metadata_key(read_text(scratch / "today.onnx"), "model_traits");
  std::string config = read_safetensors(released / "ssd.safetensors").metadata.at("config");
  scratch.write("same.onnx", file + metadata_entry("config", config));
  config.replace(config.find("[64, 64]"), 8, "[32, 32]");
  scratch.write("other_size.onnx", file + metadata_entry("config", config));

  const Json expected = Json::parse(read_text(released / "ssd.json"))["instances"];
  for (const char* name : {"same.onnx", "other_size.onnx"}) {
    Json found = printed({"predict", name, "image.png"}).front()["instances"];
    for (Json& instance : found) instance.erase("index");
    expect_near(found, expected, 1e-3);
  }
  EXPECT_THAT(dtengine({"predict", "same.onnx", "image.png", "--min-score", "0"}),
              ends_with(2, {"below 0.05"}));
}

TEST_F(OnnxAsModel, WhatCannotApplyIsRefused) {
  ASSERT_THAT(train("run"), ends_with(0));
  export_run("m.onnx", {"--raw-pixels"});
  const std::string file = read_text(scratch / "m.onnx");
  scratch.write("cut.onnx", file.substr(0, file.size() / 2));
  scratch.write("foreign.onnx", without_metadata_key(file, "class_names"));
  scratch.write("renamed", file);
  const std::string not_for_training = "an ONNX file cannot be trained";
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{"run", "m.onnx"}, not_for_training},
      {{"run", "photos.yaml", "weights=renamed"}, not_for_training},
      {{"run", "photos.yaml", "distill.teacher=m.onnx"}, not_for_training},
      {{"export", "m.onnx", "--out", "m.pt"}, not_for_training},
      {{"eval", "m.onnx"}, "error: m.onnx: data.val.dataset: missing"},
      {{"eval", "m.onnx", kValPhotos, "--size", "16"}, "--size: the graph takes only images of 8x8"},
      {{"eval", "m.onnx", kValPhotos, "data.val.transforms=[]"}, "must give every image that size"},
      {{"predict", "m.onnx", "data/val", "model.norm=true"},
       "model: the graph of the ONNX file already decides"},
      {{"predict", "m.onnx", "data/val", "data.normalize.mean=0"}, "data.normalize: the graph"},
      {{"predict", "m.onnx", "data/val", "precision=bf16"}, "precision: ONNX Runtime computes"},
      {{"predict", "m.onnx", "data/val", "--embeddings", "rows.npy"},
       "export the model again with --embeddings"},
      {{"predict", "cut.onnx", "data/val"}, "cut.onnx: it is not an ONNX file, or it is damaged"},
      {{"predict", "foreign.onnx", "data/val"}, "runs only the files of `dtengine export`"}};
  for (const auto& [arguments, message] : cases)
    EXPECT_THAT(dtengine(arguments), ends_with(2, {message})) << join(arguments);
}

TEST_F(OnnxAsModel, OnlyRunningAFileLoadsOnnxRuntime) {
  const auto libraries_of = [&](const Arguments& arguments) {
    const Outcome outcome = dtengine(arguments, {{"LD_DEBUG", "files"}});
    EXPECT_EQ(outcome.status, 0) << join(arguments);
    EXPECT_TRUE(outcome.err.find("libtorch") != std::string::npos) << join(arguments);
    return outcome.err;
  };
  EXPECT_THAT(libraries_of({"run", "photos.yaml", "output_dir=run"}), Not(HasSubstr("libonnxruntime")));
  EXPECT_THAT(libraries_of({"export", "run", "--out", "m.onnx"}), Not(HasSubstr("libonnxruntime")));
  EXPECT_THAT(libraries_of({"predict", "m.onnx", "data/val"}), HasSubstr("libonnxruntime"));
  EXPECT_THAT(dtengine({"predict", "m.onnx", "data/val"}, {{"DTENGINE_ONNXRUNTIME", scratch / "absent.so"}}),
              ends_with(2, {"ONNX Runtime cannot be loaded", "absent.so", "pip install onnxruntime"}));
  EXPECT_THAT(dtengine({"export", "run", "--out", "whole.onnx", "--end-to-end"},
                       {{"DTENGINE_ONNXRUNTIME", scratch / "absent.so"}}),
              ends_with(2, {"--end-to-end", "ONNX Runtime cannot be loaded"}));
  EXPECT_FALSE(fs::exists(scratch / "whole.onnx"));
}

}  // namespace
}  // namespace dtengine::test
