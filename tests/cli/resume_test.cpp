#include <csignal>
#include <fstream>

#include "dtengine/random.h"
#include "dtengine/text.h"
#include "tests/support/cli_fixture.h"

namespace dtengine::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using Resume = Cli;

TEST_F(Resume, AfterSigkillInWarmupMidEpochAndWhileSaving) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  // The 13th forward pass is half-way through step 7, in warmup.
  ASSERT_THAT(run("broken", {"data.workers=0"}, {{"TINY_FAULT", "kill 13"}}), ends_with(-SIGKILL));
  ASSERT_THAT(run("broken", {"data.workers=3"}, {{"TINY_FAULT", "kill 18"}}),
              ends_with(-SIGKILL, {"resuming after step 5"}));
  ASSERT_THAT(run("broken", {"data.workers=1"}, file_fault(SIGKILL, 9, "step-000000015")),
              ends_with(-SIGKILL, {"resuming after step 10"}));
  EXPECT_THAT(checkpoints("broken"), Contains("step-000000015.safetensors.partial"));
  ASSERT_THAT(run("broken", {"data.workers=5"}), ends_with(0, {"resuming after step 10"}));
  expect_same_run("broken", "unbroken");
  EXPECT_EQ(checkpoints("broken"), checkpoints("unbroken"));
}

class SeededKills : public Cli, public testing::WithParamInterface<const char*> {};

TEST_P(SeededKills, EndOnTheUnbrokenRunsBits) {
  Arguments settings = {concat("optimizer=", GetParam()), "train={length: 14 epochs, accumulate: 3}",
                        "threads=2", "eval={every: 0.5 epochs, patience: 30}",
                        "checkpoint={every: 3 steps, keep: 2}"};
  ASSERT_THAT(run("unbroken", settings), ends_with(0));

  Rng rng = Rng(0).fork(GetParam());
  settings.emplace_back();
  int kills = 0;
  for (int status = -SIGKILL; status != 0; ++kills) {
    settings.back() = concat("data.workers=", rng.integer(0, 4));
    const auto draw = [&](int most) { return static_cast<int>(rng.integer(1, most)); };
    // Within a step, or at any write, sync or rename in the run's folder.
    const Outcome outcome = run("broken", settings,
                                rng.chance(0.3) ? Environment{{"TINY_FAULT", concat("kill ", draw(30))}}
                                                : file_fault(SIGKILL, draw(200), "/broken/"));
    status = outcome.status;
    ASSERT_TRUE(status == 0 || (status == -SIGKILL && kills < 200)) << outcome;
  }
  EXPECT_GE(kills, 10);
  expect_same_run("broken", "unbroken");
}

INSTANTIATE_TEST_SUITE_P(Resume, SeededKills,
                         testing::Values("{name: sgd, nesterov: true}",
                                         "{name: adamw, lr: 0.01, clip_norm: 1}",
                                         "{name: rmsprop, lr: 0.001, momentum: 0.5}"),
                         [](const auto& test) { return std::to_string(test.index); });

TEST_F(Resume, AfterSigkillBetweenTheLastFiles) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  for (const char* file : {"step-000000024", "final.safetensors", "result.json"}) {
    ASSERT_THAT(run("broken", {}, file_fault(SIGKILL, 1, file)), ends_with(-SIGKILL)) << file;
  }
  ASSERT_THAT(run("broken"), ends_with(0));
  expect_same_run("broken", "unbroken");
}

TEST_F(Resume, AfterSigintAndSigtermWhichSaveFirst) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  ASSERT_THAT(run("broken", {}, file_fault(SIGINT, 1, "metrics.jsonl")),
              ends_with(130, {"interrupted at step 4"}));
  EXPECT_EQ(result("broken")["status"], "interrupted");
  ASSERT_THAT(run("broken", {}, {{"TINY_FAULT", "term 5"}}),
              ends_with(143, {"resuming after step 4", "interrupted at step 7"}));
  // The evaluation at step 12 is cut short, and so is owed.
  ASSERT_THAT(run("broken", {}, {{"TINY_FAULT", "term_in_evaluation 3"}}),
              ends_with(143, {"interrupted at step 12"}));
  EXPECT_EQ(records("broken", "val").size(), 1);
  ASSERT_THAT(run("broken"), ends_with(0));
  expect_same_run("broken", "unbroken");
}

TEST_F(Resume, AfterTheTimeLimit) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  for (const int step : {1, 2}) {
    ASSERT_THAT(run("limited", {"train.time_limit=0.001 s"}), ends_with(0));
    EXPECT_EQ(result("limited")["status"], "time_limit");
    EXPECT_EQ(result("limited")["step"], step);
    EXPECT_TRUE(result("limited")["metrics"].contains("top1"));
  }
  ASSERT_THAT(run("limited"), ends_with(0));
  expect_same_run("limited", "unbroken");
}

TEST_F(Resume, WithPatienceAndTheBestSoFarIntact) {
  const Arguments settings = {"eval={patience: 2, min_delta: 1}"};
  ASSERT_THAT(run("unbroken", settings), ends_with(0, {"no_improvement at step 18"}));
  ASSERT_THAT(run("broken", settings, {{"TINY_FAULT", "kill 33"}}), ends_with(-SIGKILL));
  fs::remove(scratch / "broken/best.safetensors");
  ASSERT_THAT(run("broken", settings), ends_with(0, {"resuming after step 15"}));
  expect_same_run("broken", "unbroken");
}

TEST_F(Resume, FromTheCheckpointBeforeADamagedOne) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  ASSERT_THAT(run("broken", {}, {{"TINY_FAULT", "kill 43"}}), ends_with(-SIGKILL));
  fs::resize_file(scratch / "broken/checkpoints/step-000000020.safetensors", 5000);
  std::fstream(scratch / "broken/checkpoints/step-000000015.safetensors").seekp(-100, std::ios::end) << "rot";
  ASSERT_THAT(run("broken"),
              ends_with(0, {"warning: checkpoint broken/checkpoints/step-000000020.safetensors is damaged",
                            "step-000000015.safetensors is damaged", "resuming after step 10"}));
  expect_same_run("broken", "unbroken");
  EXPECT_THAT(checkpoints("broken"), Contains("step-000000020.safetensors.damaged"));
}

TEST_F(Resume, IsRefusedIfEveryCheckpointIsDamaged) {
  ASSERT_THAT(run("run", {}, {{"TINY_FAULT", "kill 13"}}), ends_with(-SIGKILL));
  scratch.write("run/checkpoints/step-000000005.safetensors", "");
  EXPECT_THAT(run("run"), ends_with(2, {"every checkpoint", "--restart"}));
}

TEST_F(Resume, AfterAFullDisk) {
  ASSERT_THAT(run("unbroken"), ends_with(0));
  ASSERT_THAT(run("broken", {"checkpoint.keep=1"}, file_fault(0, 4, "step-000000010")),
              ends_with(1, {"cannot write broken/checkpoints/step-000000010.safetensors: No space left on "
                            "device; make room"}));
  EXPECT_THAT(checkpoints("broken"), ElementsAre("step-000000005.safetensors"));
  ASSERT_THAT(run("broken", {}, file_fault(0, 2, "metrics.jsonl")),
              ends_with(1, {"No space left on device"}));
  ASSERT_THAT(run("broken"), ends_with(0));
  expect_same_run("broken", "unbroken");
}

TEST_F(Resume, AfterALossThatIsNotFinite) {
  ASSERT_THAT(run("unbroken", {"data.train.sampler=sequential"}), ends_with(0));
  ASSERT_THAT(
      run("broken", {"data.train.sampler=sequential"}, {{"TINY_FAULT", "nan 20"}}),
      ends_with(1, {"the loss is not finite at step 10", "synthetic #48, synthetic #49", "synthetic #63\n"}));
  EXPECT_EQ(result("broken")["status"], "failed");
  EXPECT_THAT(checkpoints("broken"), ElementsAre("step-000000005.safetensors"));

  // Here the loss is finite and only the gradient is not, in the very step that would be saved.
  ASSERT_THAT(run("broken", {"data.train.sampler=sequential"}, {{"TINY_FAULT", "nan_gradient 10"}}),
              ends_with(1, {"is not finite after step 10"}));
  EXPECT_THAT(checkpoints("broken"), ElementsAre("step-000000005.safetensors"));
  ASSERT_THAT(run("broken", {"data.train.sampler=sequential"}), ends_with(0));
  expect_same_run("broken", "unbroken");
}

TEST_F(Resume, OfAFinishedRunOnlyPrintsItsResult) {
  ASSERT_THAT(run("run"), ends_with(0));
  const auto written = fs::last_write_time(scratch / "run/final.safetensors");
  EXPECT_THAT(run("run", {"data.workers=2"}),
              ends_with(0, {"already finished", "completed at step 24", "top1"}));
  EXPECT_EQ(fs::last_write_time(scratch / "run/final.safetensors"), written);
}

TEST_F(Resume, WithChangesNeedsConsent) {
  ASSERT_THAT(run("run"), ends_with(0));
  Arguments changes = {"train.length=6 epochs", "data.batch_size=8"};
  EXPECT_THAT(run("run", changes), ends_with(2, {"train.length: 4 epochs -> 6 epochs",
                                                 "data.batch_size: 16 -> 8", "--allow-changes"}));
  EXPECT_EQ(result("run")["step"], 24);

  changes.emplace_back("--allow-changes");
  ASSERT_THAT(run("run", changes), ends_with(0));
  EXPECT_EQ(result("run")["step"], 24 + (2 * 12));
  EXPECT_EQ(result("run")["epoch"], 6);
  EXPECT_THAT(run("run", {"model.norm=false", "--allow-changes"}),
              ends_with(2, {"not in the model: bn1.bias"}));
}

TEST_F(Resume, RestartMovesTheOldRunAside) {
  ASSERT_THAT(run("run"), ends_with(0));
  ASSERT_THAT(run("run", {"--restart"}), ends_with(0, {"moved the earlier run to run.old1"}));
  ASSERT_THAT(run("run", {"--restart", "seed=1"}), ends_with(0, {"run.old2"}));
  expect_same_run("run.old2", "run.old1");
}

TEST_F(Resume, IsRefusedWhileTheFolderIsInUse) {
  Process first(scratch.path(), run_command("run", {"train.length=1000000 epochs"}));
  wait_for(scratch / "run/metrics.jsonl");
  EXPECT_THAT(run("run", {"--restart"}), ends_with(2, {"run is in use by another dtengine"}));
  kill(first.id(), SIGTERM);
  EXPECT_THAT(first.wait(), ends_with(143));
}

}  // namespace
}  // namespace dtengine::test
