// A run's history is never destroyed, and changed data is noticed.
#include <csignal>
#include <fstream>

#include "tests/support/image_files.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using History = Photos;

TEST_F(History, ARenamedClassKeepsWhatWasLearntForIt) {
  const Arguments averaged = {"train.ema={decay: 0.1}"};
  ASSERT_THAT(train("run", averaged), ends_with(0));
  const Json before = result("run")["metrics"];
  ASSERT_EQ(before["top1"], 1);
  rename_class("blue", "ultramarine");
  EXPECT_THAT(train("run", averaged), ends_with(2, {"blue -> ultramarine", "--allow-changes"}));
  ASSERT_THAT(train("run", averaged + Arguments{"--allow-changes"}), ends_with(0));
  EXPECT_NEAR(result("run")["metrics"]["loss"], before["loss"], 1e-6);
  EXPECT_THAT(dtengine({"predict", "run", "--best", "--top", "1", "data/val/ultramarine/32.png"}),
              ends_with(0, {":  ultramarine"}));

  ASSERT_THAT(train("run", averaged + ranks(2) + Arguments{"train.length=4 epochs", "--allow-changes"}),
              ends_with(0));
  EXPECT_LT(result("run")["metrics"]["loss"], before["loss"]);
  expect_true_scores("run");
}

TEST_F(History, RenamedClassesWhoseFilesLookAlikeAreNotGuessed) {
  // Uncompressed files have one size.
  for (int i = 0; i < 8; ++i) {
    scratch.write(concat("raw/dark/", i, ".ppm"), "P6 8 8 255\n" + std::string(192, static_cast<char>(i)));
    scratch.write(concat("raw/light/", i, ".ppm"),
                  "P6 8 8 255\n" + std::string(192, static_cast<char>(120 - i)));
  }
  const Arguments raw = {"data.train.dataset={name: image_folder, root: raw}", "data.val=null",
                         "--allow-changes"};
  ASSERT_THAT(train("run", raw), ends_with(0));
  fs::rename(scratch / "raw/dark", scratch / "raw/night");
  fs::rename(scratch / "raw/light", scratch / "raw/day");
  EXPECT_THAT(train("run", raw), ends_with(2, {"'day' may be the renamed 'dark' or 'light'"}));

  fs::rename(scratch / "raw/day", scratch / "raw/light");
  ASSERT_THAT(train("run", raw), ends_with(0, {"dark -> night"}));
  fs::rename(scratch / "raw/light", scratch / "raw/day");
  ASSERT_THAT(train("run", raw), ends_with(0, {"light -> day"}));
  EXPECT_EQ(Json::parse(read_safetensors(scratch / "run/final.safetensors").metadata.at("class_names")),
            Json({"night", "day"}));
}

TEST_F(History, AClassWithoutACounterpartIsRefused) {
  ASSERT_THAT(train("run"), ends_with(0));
  const auto before = contents("run");
  fs::remove_all(scratch / "data/train/blue");
  scratch.write("data/train/pink/0.png", photo(0, 99));
  EXPECT_THAT(train("run", {"--allow-changes"}), ends_with(2, {"new: pink", "gone: blue", "weights="}));
  EXPECT_EQ(contents("run"), before);
}

TEST_F(History, EarlierWeightsAreKeptAsTheyWereAndScoresStayTrue) {
  ASSERT_THAT(train("run"), ends_with(0));
  const auto first = contents("run");
  ASSERT_THAT(train("run", {"data.normalize.mean=0", "--allow-changes"}), ends_with(0, {"evaluated again"}));
  expect_true_scores("run");
  EXPECT_EQ(records("run", "val").size(), 3);
  const auto second = contents("run");
  EXPECT_NE(second.at("result.json"), first.at("result.json"));

  ASSERT_THAT(train("run", {"data.normalize.mean=0", "train.length=5 epochs", "--allow-changes"}),
              ends_with(0));
  expect_true_scores("run");
  const auto third = contents("run");
  for (const fs::path name :
       {"final.safetensors", "best.safetensors", "result.json", "config.yaml", "metrics.jsonl"}) {
    const std::string stem = "earlier_" + name.stem().string();
    EXPECT_EQ(third.at(stem + name.extension().string()), first.at(name)) << name;
    EXPECT_EQ(third.at(stem + ".2" + name.extension().string()), second.at(name)) << name;
  }
}

TEST_F(History, ChangesNeedConsentOnlyOnce) {
  train_and_kill("run");
  ASSERT_THAT(train("run", {"data.normalize.mean=0", "--allow-changes"}, {{"TINY_FAULT", "kill 1"}}),
              ends_with(-SIGKILL));
  ASSERT_THAT(train("run", {"data.normalize.mean=0"}), ends_with(0, {"validation at step 4"}));
  expect_true_scores("run");
}

TEST_F(History, IsNotOverwrittenOnceItsCheckpointsAreGone) {
  train_and_kill("run");
  fs::remove_all(scratch / "run/checkpoints");
  const auto before = contents("run");
  EXPECT_THAT(train("run"), ends_with(2, {"no checkpoint", "--restart"}));
  EXPECT_EQ(contents("run"), before);

  ASSERT_THAT(train("young", {}, {{"TINY_FAULT", "kill 2"}}), ends_with(-SIGKILL));
  EXPECT_THAT(train("young", {"optimizer.lr=0.01"}), ends_with(0, {"training for"}));
}

TEST_F(History, OfAnotherToolIsLeftAlone) {
  for (const char* name : {"config.yaml", "metrics.jsonl", "best.safetensors", ".lock"})
    scratch.write(fs::path("theirs") / name, "lr: 0.1\n");
  const auto before = contents("theirs");
  for (const Arguments& flags : {Arguments(), Arguments{"--restart"}})
    EXPECT_THAT(train("theirs", flags), ends_with(2, {"not a run's folder"}));
  EXPECT_EQ(contents("theirs"), before);
}

TEST_F(History, RestartMovesOnlyTheRunsOwnFiles) {
  scratch.write("checkpoints/mine.pt", "mine");
  ASSERT_THAT(train("."), ends_with(0));
  const std::string weights = read_text(scratch / "final.safetensors");
  ASSERT_THAT(train(".", {"--restart", "seed=1"}), ends_with(0, {"moved the earlier run to run.old1"}));
  EXPECT_EQ(read_text(scratch / "run.old1/final.safetensors"), weights);
  EXPECT_EQ(checkpoints("run.old1").size(), 3);
  EXPECT_EQ(read_text(scratch / "checkpoints/mine.pt"), "mine");
  EXPECT_TRUE(fs::exists(scratch / "data") && fs::exists(scratch / "photos.yaml"));
  expect_true_scores("run.old1");
}

TEST_F(History, RestartHappensOnceForEachJob) {
  // A change of membership does not raise torchrun's counter.
  const auto job = [](const char* id, const char* fault) {
    return Environment{
        {"TORCHELASTIC_RUN_ID", id}, {"TORCHELASTIC_RESTART_COUNT", "0"}, {"TINY_FAULT", fault}};
  };
  ASSERT_THAT(train("run", {"--restart"}, job("one", "kill 6")), ends_with(-SIGKILL));
  EXPECT_THAT(train("run", {"--restart"}, job("one", "")), ends_with(0, {"resuming after step 4"}));
  EXPECT_THAT(train("run", {"--restart"}, job("two", "")), ends_with(0, {"run.old1", "training for"}));
}

TEST_F(History, NoticesSwappedClassesAndReplacedImages) {
  ASSERT_THAT(train("run"), ends_with(0));
  const auto swap = [&] {
    move("data/val/red", "data/val/held");
    move("data/val/blue", "data/val/red");
    move("data/val/held", "data/val/blue");
  };
  swap();
  EXPECT_THAT(train("run"), ends_with(2, {"val_data", "--allow-changes"}));
  swap();
  EXPECT_THAT(train("run"), ends_with(0, {"already finished"}));

  // These two have one size.
  scratch.write("data/train/red/0.png", bmp_file(plain_image({8, 8}, 1)));
  EXPECT_THAT(train("run", ranks(2)), ends_with(2, {"train_data", "data/train/red/0.png"}));
  ASSERT_THAT(train("run", {"--allow-changes"}), ends_with(0));
  scratch.write("data/train/red/0.png", bmp_file(plain_image({8, 8}, 2)));
  EXPECT_THAT(train("run"), ends_with(2, {"train_data", "data/train/red/0.png"}));
}

TEST_F(History, NoticesACorrectedBoxButNotAFileThatWasSavedAgain) {
  Json coco = {{"categories", {{{"id", 1}, {"name", "thing"}}}}};
  for (int id = 0; id < 8; ++id) {
    coco["images"].push_back({{"id", id}, {"file_name", concat("data/train/red/", id, ".png")}});
    coco["annotations"].push_back({{"image_id", id},
                                   {"category_id", 1},
                                   {"bbox", {1, 1, 4, 4}},
                                   {"segmentation", {{1, 1, 5, 1, 5, 5}}}});
  }
  scratch.write("boxes.json", json_text(coco));
  const Arguments detector = {"model={name: box_finder, backbone: {name: resnet, depth: 20}}",
                              "data.val.dataset=null",
                              "data.train.dataset={name: coco, annotations: boxes.json}"};
  ASSERT_THAT(train("run", detector), ends_with(0));
  scratch.write("boxes.json", json_text(coco, 2));
  EXPECT_THAT(train("run", detector), ends_with(0, {"already finished"}));
  coco["annotations"][5]["bbox"][2] = 5;
  scratch.write("boxes.json", json_text(coco));
  EXPECT_THAT(train("run", detector), ends_with(2, {"train_data", "boxes"}));
}

TEST_F(History, DamagedWeightsAreRefusedAndThenRebuilt) {
  ASSERT_THAT(train("run"), ends_with(0));
  const auto whole = contents("run");
  for (const char* name : {"final.safetensors", "best.safetensors"}) {
    std::fstream(scratch / "run" / name).seekp(-40, std::ios::end) << "rot";
    EXPECT_THAT(dtengine({"info", scratch / "run" / name}), ends_with(2, {"checksum", "dtengine run"}));
    ASSERT_THAT(train("run"), ends_with(0));
    EXPECT_EQ(read_text(scratch / "run" / name), whole.at(name));
    EXPECT_EQ(read_text(scratch / "run/result.json"), whole.at("result.json"));
  }
}

}  // namespace
}  // namespace dtengine::test
