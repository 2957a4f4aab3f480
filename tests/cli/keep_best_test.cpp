#include <csignal>

#include "engine/report/sections.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

using KeepBest = Photos;

TEST_F(KeepBest, TheFinalWeightsAndScoresAreTheBestAlsoAfterAResume) {
  // The last stage's learning rate ruins the model.
  const Arguments arguments = {"eval={keep_best: true, monitor: loss, metrics: [accuracy, confusion]}",
                               "train.length=4 epochs", "optimizer.weight_decay=0.1", "optimizer.lr=9",
                               "stages=[{until: 15 steps, set: {optimizer.lr: 0.05}}]"};
  ASSERT_THAT(train("whole", arguments), ends_with(0, {"completed at step 16", "which validated best"}));
  const Json ended = result("whole");
  EXPECT_LT(ended["weights_step"], 16);
  EXPECT_EQ(ended["weights_step"], ended["best"]["step"]);
  EXPECT_EQ(ended["metrics"], ended["best"]["metrics"]);
  EXPECT_TRUE(read_bytes(scratch / "whole/final.safetensors") ==
              read_bytes(scratch / "whole/best.safetensors"));
  expect_true_scores("whole");
  EXPECT_THAT(train("whole", arguments), ends_with(0, {"already finished"}));

  ASSERT_THAT(train("killed", arguments, {{"TINY_FAULT", "kill 14"}}), ends_with(-SIGKILL));
  ASSERT_THAT(train("killed", arguments), ends_with(0));
  expect_same_run("killed", "whole");
  for (const char* file : {"whole/tables.json", "whole/mistakes.json", "killed/tables.json"})
    EXPECT_EQ(Json::parse(read_text(scratch / file))["step"], ended["weights_step"]) << file;
  EXPECT_THAT(read_text(scratch / "whole/report.html"),
              testing::HasSubstr(concat("From the evaluation at step ", ended["weights_step"].dump(), '.')));
}

TEST(ReportOfKeptWeights, HasTheirScoresAndTheirThreshold) {
  RunRecord run{.name = "run"};
  for (const auto& [step, threshold] : {std::pair(4, 0.625), {8, 0.125}})
    run.lines.push_back({{"phase", "val"}, {"step", step}, {"best_threshold", threshold}});
  run.result = {{"step", 8}, {"weights_step", 4}};
  run.tables = {{"step", 4}};
  EXPECT_THAT(confidence_section(run).markup(),
              testing::HasSubstr("At step 4, the best threshold is 0.625."));
  EXPECT_THAT(summary_section({run}).markup(),
              testing::AllOf(testing::HasSubstr("<b>0.625</b>"), testing::HasSubstr("those of step 4")));
}

TEST_F(KeepBest, ATieGoesToTheLongerTraining) {
  ASSERT_THAT(train("run", {"eval.keep_best=true", "train.length=4 epochs"}), ends_with(0));
  EXPECT_LT(result("run")["best"]["step"], 16);
  EXPECT_EQ(result("run")["best"]["metrics"]["top1"], result("run")["metrics"]["top1"]);
  EXPECT_FALSE(result("run").contains("weights_step"));
  EXPECT_EQ(Json::parse(read_text(scratch / "run/mistakes.json"))["step"], 16);
}

}  // namespace
}  // namespace dtengine::test
