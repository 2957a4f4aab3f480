// No output replaces an input or a run's own file, and one that cannot be written is a failure.
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

class Outputs : public Photos {
 protected:
  Outputs() { EXPECT_THAT(train("run"), ends_with(0)); }

  void expect_refused(const Arguments& command) const {
    const auto before = contents(".");
    EXPECT_THAT(dtengine(command), ends_with(2, {"would be lost"})) << join(command);
    EXPECT_TRUE(contents(".") == before) << join(command);
  }
};

TEST_F(Outputs, SavedPredictionsReplaceOnlyEarlierOnes) {
  scratch.write("list.json", R"([["data/val/red/24.png", "red"]])");
  fs::create_symlink("run/metrics.jsonl", scratch / "link.json");
  fs::create_hard_link(scratch / "run/result.json", scratch / "hard.json");
  fs::create_directory_symlink("run", scratch / "latest");
  for (const char* file :
       {"list.json", "photos.yaml", "run/final.safetensors", "run/metrics.jsonl", "link.json", "hard.json",
        "latest/trace.json", "run/new/../result.json", "data/val/red/24.png"})
    expect_refused({"eval", "run", "--save-predictions", file});
  for (int twice = 0; twice < 2; ++twice)
    EXPECT_THAT(dtengine({"eval", "run", "--save-predictions", "run/predictions.json"}), ends_with(0));
}

TEST_F(Outputs, ExportsReplaceOnlyEarlierOnesThatAreNoInput) {
  for (int twice = 0; twice < 2; ++twice)
    ASSERT_THAT(dtengine({"export", "run", "--out", "start.pt"}), ends_with(0));
  ASSERT_THAT(train("other", {"weights=start.pt"}), ends_with(0));
  write_safetensors(scratch / "foreign.safetensors", {.tensors = weights("run")});
  expect_refused({"export", "photos.yaml", "weights=start.pt", "--out", "start.pt"});
  expect_refused({"export", "other", "--out", "start.pt"});
  for (const char* file :
       {"run/checkpoints/step-000000012.safetensors", "other/best.safetensors", "foreign.safetensors"})
    expect_refused({"export", "run", "--out", file});
}

TEST_F(Outputs, DrawingsMirrorTheirImagesAndReplaceNone) {
  for (const char* name : {"x.png", "x.jpg", "old/x.jpg"})
    scratch.write(fs::path("photos") / name, photo(0, 0));
  expect_refused({"predict", "run", "photos", "--draw", "photos"});
  expect_refused({"predict", "run", "photos/old", "--draw", "photos"});
  for (int twice = 0; twice < 2; ++twice) {
    const Outcome outcome = dtengine({"predict", "run", "photos", "--draw", "photos/marked"});
    ASSERT_THAT(outcome, ends_with(0));
    EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 3);
  }
  EXPECT_THAT(contents("photos/marked"),
              testing::UnorderedElementsAre(testing::Key("x.png.png"), testing::Key("x.jpg.png"),
                                            testing::Key("old/x.png")));
}

TEST_F(Outputs, PreviewsReportsAndBenchmarksAreGuardedToo) {
  ASSERT_THAT(train("other"), ends_with(0));
  scratch.write("index.html", "<p>Mine</p>");
  expect_refused({"check", "photos.yaml", "--preview", "data/train/red/0.png"});
  expect_refused({"report", "run", "--out", "other/report.html"});
  expect_refused({"report", "run", "--out", "index.html"});
  expect_refused({"bench", "run", "--results-file", "run/trace.json"});
  for (int twice = 0; twice < 2; ++twice) {
    EXPECT_THAT(dtengine({"check", "photos.yaml", "--preview", "sheet.jpg"}), ends_with(0));
    EXPECT_THAT(dtengine({"report", "run", "other"}), ends_with(0));
  }
}

TEST_F(Outputs, ThatCannotBeWrittenAreAFailure) {
  for (const Arguments& command :
       {Arguments{"eval", "run"}, Arguments{"predict", "run", "data/val"}, Arguments{"info", "run"},
        Arguments{"list-plugins"}, Arguments{"--help"}, Arguments{"run", "photos.yaml"}})
    EXPECT_THAT(Process(scratch.path(), command, {}, "/dev/full").wait(), ends_with(1, {"No space left"}));
  EXPECT_EQ(result("runs/photos")["status"], "completed");

  scratch.write("file", "");
  for (const Arguments& command : {Arguments{"eval", "run", "--save-predictions", "/dev/full"},
                                   Arguments{"export", "run", "--out", "file/a.pt"},
                                   Arguments{"predict", "run", "data/val", "--draw", "file/a"},
                                   Arguments{"check", "photos.yaml", "--preview", "file/a.png"}})
    EXPECT_THAT(dtengine(command), ends_with(1, {"cannot"})) << join(command);
}

TEST_F(Outputs, AReportHasNoAbsolutePathAndMayLeaveOutTheImages) {
  const Arguments wrong = {"optimizer.lr=1e-9", "seed=3"};
  ASSERT_THAT(train("poor", wrong), ends_with(0));
  const std::string page = read_text(scratch / "poor/report.html");
  EXPECT_THAT(page, testing::AllOf(testing::HasSubstr("../data/val"), testing::HasSubstr("data:image/"),
                                   testing::Not(testing::HasSubstr(scratch.path()))));
  ASSERT_THAT(dtengine({"report", "poor", "--no-images"}), ends_with(0));
  EXPECT_THAT(
      read_text(scratch / "poor/report.html"),
      testing::AllOf(testing::HasSubstr("taken for"), testing::Not(testing::HasSubstr("data:image/"))));
}

}  // namespace
}  // namespace dtengine::test
