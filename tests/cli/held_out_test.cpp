// Validation is held out, and its labels mean what training's do.
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

class HeldOut : public Photos {
 protected:
  static Arguments divided(const std::string& train = "", const std::string& val = "") {
    const std::string dataset = ".dataset={name: image_folder, root: data/train, val_share: 0.25";
    return {"data.train" + dataset + train + "}", "data.val" + dataset + val + "}"};
  }

  std::set<std::string> scored_images(const std::string& run) const {
    EXPECT_THAT(dtengine({"eval", run, "--save-predictions", "scored.json"}), ends_with(0));
    std::set<std::string> images;
    for (const Json& row : Json::parse(read_text(scratch / "scored.json"))) images.insert(row.at("image"));
    return images;
  }
};

TEST_F(HeldOut, TheSplitFollowsTheRole) {
  EXPECT_THAT(train("divided", divided()), ends_with(0, {"18 training and 6 validation images"}));
  const std::string planes(3072, 1);
  for (const char* batch : {"1", "2", "3", "4", "5"})
    scratch.write(concat("cifar/data_batch_", batch, ".bin"), concat("\x01", planes, "\x02", planes));
  scratch.write("cifar/test_batch.bin", "\x07" + planes);
  EXPECT_THAT(train("cifar_run", {"data.train.dataset={name: cifar, root: cifar}",
                                  "data.val.dataset={name: cifar, root: cifar}"}),
              ends_with(0, {"10 training and 1 validation images"}));
  const std::string generated = ".dataset={name: synthetic, size: 8, length: 12";
  EXPECT_THAT(train("generated", {"data.train" + generated + "}", "data.val" + generated + "}"}),
              ends_with(0));
  EXPECT_THAT(train("same", {"data.train" + generated + ", seed: 3}", "data.val" + generated + ", seed: 3}"}),
              ends_with(2, {"12 of its 12 images are in data.train too"}));
}

TEST_F(HeldOut, AFileOnBothSidesIsRefusedByRunAndCheck) {
  fs::create_directory_symlink("train", scratch / "data/link");
  for (const Arguments& overlap :
       {divided("", ", split_seed: 1"), Arguments{"data.val.dataset.root=data/link"}}) {
    for (const char* command : {"run", "check"})
      EXPECT_THAT(dtengine(Arguments{command, "photos.yaml"} + overlap),
                  ends_with(2, {"are in data.train too", "data.val.allow_overlap=true"}));
  }
  EXPECT_FALSE(fs::exists(scratch / "runs/photos/metrics.jsonl"));
  EXPECT_THAT(train("run", {"data.val={allow_overlap: true, dataset: {root: data/link}}"}), ends_with(0));
}

TEST_F(HeldOut, EvalNeverScoresWhatTheRunTrainedOnThoughFilesWereAdded) {
  ASSERT_THAT(train("run", divided()), ends_with(0));
  std::set<std::string> untrained = scored_images("run");
  // Dropping validation's files moves trained ones into their places.
  for (const std::string& image : untrained) fs::remove(scratch / image);
  for (int i = 0; i < 9; ++i) {
    untrained.insert(concat("data/train/red/new", i, ".png"));
    scratch.write(concat("data/train/red/new", i, ".png"), photo(0, 100 + i));
  }
  EXPECT_THAT(scored_images("run"),
              testing::AllOf(testing::Not(testing::IsEmpty()), testing::IsSubsetOf(untrained)));
}

TEST_F(HeldOut, NumberedLabelsAreNotLaidOverNamedClasses) {
  scratch.write("val.csv", "data/val/red/24.png,2\ndata/val/blue/30.png,0\n");
  const Arguments listed = {"data.val.dataset={name: image_list, file: val.csv}"};
  EXPECT_THAT(train("run", listed), ends_with(2, {"data.val.match_classes=number"}));
  ASSERT_THAT(train("run", listed + Arguments{"data.val.match_classes=number"}), ends_with(0));
  EXPECT_EQ(result("run")["metrics"]["top1"], 1);
}

TEST_F(HeldOut, ValidationsLabelsAreReadAsTrainingsAlsoOnAResume) {
  std::string rows;
  for (int i = 0; i < 16; ++i)
    rows += concat("data/train/", i < 8 ? "red/" : "green/", i, ".png,",
                   i < 8 ? "r\xF8"
                           "d"
                         : "gr\xF8n",
                   '\n');
  scratch.write("train.csv", rows);
  scratch.write("val.csv",
                "data/val/red/24.png,r\xF8"
                "d\n");
  const Arguments listed = {"data.train.dataset={name: image_list, file: train.csv, encoding: latin1}",
                            "data.val.dataset={name: image_list, file: val.csv}", "train.length=6 epochs"};
  train_and_kill("run", listed);
  ASSERT_THAT(train("run", listed), ends_with(0, {"resuming after step 4"}));
  EXPECT_EQ(result("run")["metrics"]["top1"], 1);
}

TEST_F(HeldOut, NumberedFoldersAreInOrderOfNumber) {
  rename_class("red", "10");
  rename_class("green", "9");
  rename_class("blue", "8");
  ASSERT_THAT(train("run"), ends_with(0));
  EXPECT_EQ(Json::parse(read_safetensors(scratch / "run/final.safetensors").metadata.at("class_names")),
            Json({"8", "9", "10"}));
}

TEST_F(HeldOut, CheckRefusesWhatRunWouldAtItsFirstStep) {
  const Arguments single = {"model={name: resnet, depth: 18}", "data.batch_size=1"};
  for (const char* command : {"run", "check"})
    EXPECT_THAT(dtengine(Arguments{command, "photos.yaml"} + single),
                ends_with(2, {"batch norm cannot train on one value"}));
}

}  // namespace
}  // namespace dtengine::test
