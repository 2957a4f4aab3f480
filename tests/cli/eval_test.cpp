#include <csignal>

#include "tests/support/cli_fixture.h"

namespace dtengine::test {
namespace {

class Eval : public Cli {
 protected:
  Json evaluate(Arguments arguments) const {
    arguments.insert(arguments.begin(), {"eval", "--json"});
    const Outcome outcome = dtengine(arguments, {{"DTENGINE_PLUGIN_PATH", fixture("third_party")}});
    EXPECT_THAT(outcome, ends_with(0));
    return Json::parse(outcome.out);
  }
};

TEST_F(Eval, EveryKindOfTargetGivesTheRunsOwnScores) {
  ASSERT_THAT(run("run", {"eval.monitor=top5", "data.normalize.mean=0.5"}), ends_with(0));
  const Json expected = {{"samples", 37}, {"metrics", result("run")["metrics"]}};
  EXPECT_EQ(evaluate({"run"}), expected);
  EXPECT_EQ(evaluate({"run", "data.train.dataset={name: image_folder, root: gone}"}), expected);
  EXPECT_EQ(evaluate({"tiny.yaml", "weights=run/final.safetensors", "data.normalize.mean=0.5"}), expected);
  EXPECT_EQ(evaluate({"run/final.safetensors", "threads=1", "eval.batch_size=8",
                      "data.val.dataset={name: synthetic, size: 8, classes: 6, length: 37, seed: 1}"}),
            expected);

  ASSERT_LT(result("run")["best"]["step"], 24);
  EXPECT_EQ(evaluate({"run", "--best"})["metrics"], result("run")["best"]["metrics"]);
  EXPECT_EQ(evaluate({"run", "eval.batch_size=100"})["metrics"]["top1"], expected["metrics"]["top1"]);
}

TEST_F(Eval, AnUnfinishedRunGivesItsNewestCheckpoint) {
  ASSERT_THAT(run("run", {"checkpoint.every=1 epoch"}, {{"TINY_FAULT", "kill 27"}}), ends_with(-SIGKILL));
  EXPECT_EQ(evaluate({"run"})["metrics"]["loss"], records("run", "val").at(1)["loss"]);
}

TEST_F(Eval, AConfigWithoutWeightsIsScoredOnlyOnRequest) {
  EXPECT_THAT(dtengine({"eval", "tiny.yaml"}), ends_with(2, {"the model is untrained", "--allow-untrained"}));
  EXPECT_THAT(dtengine({"eval", "tiny.yaml", "--allow-untrained"}), ends_with(0, {"37 samples:  top1"}));
}

TEST_F(Cli, BenchWrapsRoundEpochsAndWritesNothing) {
  const Outcome outcome = dtengine({"bench", "tiny.yaml", "--mode", "train", "--warmup", "1", "--iterations",
                                    "9", "--batch-sizes", "4,50", "seed=1"});
  ASSERT_THAT(outcome, ends_with(0));
  const Json report = Json::parse(outcome.out);
  EXPECT_EQ(report["ngpus"], Json::array({1}));
  EXPECT_EQ(report["bs"], Json({4, 50}));
  EXPECT_EQ(report["metric_keys"], Json::array({"images_per_second"}));
  EXPECT_GT(report["metrics"]["1"]["50"]["images_per_second"], 0);
  EXPECT_FALSE(fs::exists(scratch / "runs"));
}

}  // namespace
}  // namespace dtengine::test
