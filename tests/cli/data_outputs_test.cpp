// No output replaces a file of the data or becomes one, and ordinary outputs near the data pass.
#include "tests/support/image_files.h"
#include "tests/support/task_models_fixture.h"

namespace dtengine::test {
namespace {

class DataOutputs : public TaskModels {
 protected:
  void expect_refused(const Arguments& command) const {
    const auto before = contents(".");
    EXPECT_THAT(dtengine(command), ends_with(2, {"the data's"})) << join(command);
    EXPECT_TRUE(contents(".") == before) << join(command);
  }

  void expect_passes_twice(const Arguments& command) const {
    for (int twice = 0; twice < 2; ++twice) EXPECT_THAT(dtengine(command), ends_with(0)) << join(command);
  }
};

TEST_F(DataOutputs, PredictedMasksThatARunTrainsOnAreInputs) {
  ASSERT_THAT(train("first", segmenter()), ends_with(0));
  ASSERT_THAT(dtengine({"predict", "first", "data/train", "--masks", "masks"}), ends_with(0));
  // One mask that has every class, whatever was predicted.
  Image mask({8, 8}, 1, {0, 0, 0});
  for (uint8_t label = 1; label < 4; ++label)
    mask.fill({.left = 2 * label, .size = {8, 2}}, {label, label, label});
  scratch.write("masks/red/0.png", png_file(mask));
  fs::create_directories(scratch / "elsewhere/red");
  move("masks/red/2.png", "elsewhere/red/2.png");
  fs::create_symlink(scratch / "elsewhere/red/2.png", scratch / "masks/red/2.png");
  fs::create_directory_symlink("masks", scratch / "link");
  ASSERT_THAT(train("run", segmenter() + Arguments{"data.train.dataset={name: mask_folder, images: "
                                                   "data/train, masks: masks, classes: [a, b, c, d]}",
                                                   "data.val=null"}),
              ends_with(0));

  const std::string image = "data/train/red/1.png";
  for (const char* flag : {"--masks", "--draw"}) expect_refused({"predict", "run", image, flag, "masks/red"});
  expect_refused({"predict", "run", image, "--masks", "link/red"});
  expect_refused({"predict", "run", "data/train/red/2.png", "--masks", "elsewhere/red"});
  expect_refused({"predict", "run/final.safetensors", image, "--masks", "masks/red"});
  expect_refused({"predict", "run", image, "--masks", "masks/red", "data.train.dataset={name: synthetic}"});
  expect_passes_twice({"predict", "run", image, "--masks", "masks2"});
}

TEST_F(DataOutputs, NoDrawingGoesWhereItWouldBecomeASample) {
  move("data/train/blue", "disk/blue");
  fs::create_directory_symlink(scratch / "disk/blue", scratch / "data/train/blue");
  ASSERT_THAT(train("run"), ends_with(0));
  scratch.write("new.png", photo(0, 99));
  for (const char* folder : {"data/train/red", "data/val/drawn", "disk/blue/drawn"})
    expect_refused({"predict", "run", "new.png", "--draw", folder});
  EXPECT_THAT(dtengine({"check", "photos.yaml", "--preview", "data/train/red/sheet.png"}),
              ends_with(2, {"the data's"}));
  expect_passes_twice({"predict", "run", "new.png", "--draw", "data/drawn"});

  // The search for classes covers the current folder too.
  const Arguments from_within = {"predict", "../../run", "red/0.png", "--draw", "drawn"};
  EXPECT_THAT(
      Process(scratch / "data/train", from_within, {{"DTENGINE_PLUGIN_PATH", fixture("third_party")}}).wait(),
      ends_with(2, {"could become part of the data"}));
}

TEST_F(DataOutputs, SavedPredictionsFillNoLabelFileAndAddNone) {
  for (const char* split : {"train", "val"}) {
    for (int i = 0; i < 8; ++i) {
      scratch.write(concat("yolo/images/", split, '/', split, i, ".png"), photo(0, i + (split[0] * 8)));
      if (i < 7)
        scratch.write(concat("yolo/labels/", split, '/', split, i, ".txt"),
                      i < 6 ? "0 0.5 0.5 0.5 0.5\n" : "");
    }
  }
  scratch.write("yolo/data.yaml", "train: images/train\nval: images/val\nnames: [thing]\n");
  const std::string yolo = "{name: yolo, file: yolo/data.yaml}";
  ASSERT_THAT(train("run", mask_detector() + Arguments{"model.masks=false", "data.train.dataset=" + yolo,
                                                       "data.val.dataset=" + yolo}),
              ends_with(0));
  for (const char* file : {"val/val6.txt", "train/train6.txt", "train/train7.txt", "val/found.txt"})
    expect_refused({"eval", "run", "--save-predictions", concat("yolo/labels/", file)});
  expect_refused({"bench", "run", "--results-file", "yolo/labels/train/train6.txt"});
  expect_passes_twice({"eval", "run", "--save-predictions", "yolo/found.json"});
}

TEST_F(DataOutputs, DataInTheCurrentFolderLeavesItUsable) {
  std::string list = "image,label\n";
  for (const auto& [file, content] : contents("data/train")) {
    scratch.write(file.filename(), content);
    list += concat(file.filename().string(), ',', file.parent_path().string(), '\n');
  }
  scratch.write("list.csv", list);
  ASSERT_THAT(train("runs/a", {"data.train.dataset={name: image_list, file: list.csv, root: .}"}),
              ends_with(0));
  for (const char* file : {"out.csv", "out.json", "runs/a/out.json"})
    expect_passes_twice({"eval", "runs/a", "--save-predictions", file});
  for (const char* folder : {"drawn", "runs/a/drawn"})
    expect_passes_twice({"predict", "runs/a", "1.png", "--draw", folder});
  expect_passes_twice({"export", "runs/a", "--out", "model.pt"});
  scratch.write("other/2.png", photo(0, 99));
  expect_refused({"predict", "runs/a", "other/2.png", "--draw", "."});
}

}  // namespace
}  // namespace dtengine::test
