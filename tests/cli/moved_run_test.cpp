// A run is its folder, wherever that and its data are.
#include <csignal>

#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using MovedRun = Photos;

TEST_F(MovedRun, ResumesWhereItIsAndLeavesTheOriginalAlone) {
  ASSERT_THAT(train("unbroken"), ends_with(0));
  train_and_kill("a");
  copy("a", "copies/b");
  const auto original = contents("a");
  ASSERT_THAT(dtengine({"run", "copies/b/config.yaml"}), ends_with(0, {"resuming after step 4"}));
  EXPECT_EQ(contents("a"), original);
  expect_same_run("copies/b", "unbroken");

  move("a", "c");
  ASSERT_THAT(dtengine({"run", "c/config.yaml"}), ends_with(0, {"resuming after step 4"}));
  EXPECT_FALSE(fs::exists(scratch / "a"));
  expect_same_run("c", "unbroken");
}

TEST_F(MovedRun, FindsTheDataThatMovedWithIt) {
  ASSERT_THAT(train("unbroken"), ends_with(0));
  train_and_kill("runs/a");
  move("runs", "elsewhere/runs");
  move("data", "elsewhere/data");
  EXPECT_THAT(dtengine({"eval", "elsewhere/runs/a"}), ends_with(0));
  ASSERT_THAT(dtengine({"run", "elsewhere/runs/a/config.yaml"}), ends_with(0, {"resuming after step 4"}));
  expect_same_run("elsewhere/runs/a", "unbroken");
}

TEST_F(MovedRun, TakesDataAtAnotherPlaceForTheSameData) {
  ASSERT_THAT(train("unbroken"), ends_with(0));
  train_and_kill("a");
  move("data", "disk");
  const Arguments moved = {"data.train.dataset.root=disk/train", "data.val.dataset.root=disk/val"};
  ASSERT_THAT(train("a", moved), ends_with(0, {"resuming after step 4"}));
  expect_same_run("a", "unbroken");
  ASSERT_THAT(train("unbroken", moved), ends_with(0, {"already finished"}));
  expect_true_scores("unbroken");
}

TEST_F(MovedRun, NeedsNoStartingWeights) {
  ASSERT_THAT(train("first", {"blocks=[repvgg]"}), ends_with(0));
  const Arguments tuning = {"weights=first/final.safetensors", "blocks=[acblock]"};
  ASSERT_THAT(train("unbroken", tuning), ends_with(0));
  train_and_kill("second", tuning);
  fs::remove_all(scratch / "first");
  ASSERT_THAT(train("second", tuning), ends_with(0, {"resuming after step 4"}));
  expect_same_run("second", "unbroken");
}

TEST_F(MovedRun, ComparesStartingWeightsByTheirContent) {
  ASSERT_THAT(train("first"), ends_with(0));
  ASSERT_THAT(train("other", {"seed=1"}), ends_with(0));
  train_and_kill("second", {"weights=first/final.safetensors"});
  for (const char* weights : {"weights=other/final.safetensors", "weights=null"})
    EXPECT_THAT(train("second", {weights, "--allow-changes"}), ends_with(2, {"other weights", "--restart"}));
  move("first/final.safetensors", "renamed.safetensors");
  EXPECT_THAT(train("second", {"weights=renamed.safetensors"}), ends_with(0, {"resuming after step 4"}));
}

TEST_F(MovedRun, KeepsItsOwnValuesWhenADefaultChanges) {
  const Environment later_version = {{"TINY_GAIN", "2"}};
  ASSERT_THAT(train("unbroken"), ends_with(0));
  ASSERT_THAT(train("new", {}, later_version), ends_with(0));
  ASSERT_NE(records("new"), records("unbroken"));

  train_and_kill("a");
  ASSERT_THAT(dtengine({"run", "a/config.yaml"}, {{"TINY_FAULT", "kill 6"}}), ends_with(-SIGKILL));
  ASSERT_THAT(train("a", {}, later_version), ends_with(0, {"resuming after step 8"}));
  expect_same_run("a", "unbroken");

  train_and_kill("b", {"model.gain=3"});
  EXPECT_THAT(train("b"), ends_with(2, {"model.gain: 3 -> 1"}));
}

TEST_F(MovedRun, ThatIsLiveWritesOnlyToItsOwnFolder) {
  Process live(scratch.path(), {"run", "photos.yaml", "output_dir=a", "train.length=1000000 epochs"});
  wait_for(scratch / "a/best.safetensors");
  kill(live.id(), SIGSTOP);
  move("a", "b");
  ASSERT_THAT(train("a", {"seed=1"}), ends_with(0));
  const auto second = contents("a");
  kill(live.id(), SIGCONT);
  kill(live.id(), SIGTERM);
  EXPECT_THAT(live.wait(), ends_with(143));
  EXPECT_EQ(contents("a"), second);
  EXPECT_EQ(result("b")["status"], "interrupted");
}

TEST_F(MovedRun, ThatIsLiveStopsIfItsFolderIsRemoved) {
  Process live(scratch.path(), {"run", "photos.yaml", "output_dir=a", "train.length=1000000 epochs"});
  wait_for(scratch / "a/best.safetensors");
  move("a", "b");
  wait_until(
      [&] {
        std::error_code is_refilled;
        fs::remove_all(scratch / "b", is_refilled);
        return !is_refilled;
      },
      "the folder to go");
  EXPECT_THAT(live.wait(), ends_with(1));
  EXPECT_FALSE(fs::exists(scratch / "a") || fs::exists(scratch / "b"));
}

}  // namespace
}  // namespace dtengine::test
