// Many ranks must give one rank's results.
#include <csignal>
#include <fstream>

#include "tests/support/helpers.h"
#include "tests/support/ranks_fixture.h"

namespace dtengine::test {
namespace {

using Ranks = RanksFixture;

TEST_F(Ranks, WithSyncBnFollowOneRankEvenWithUnevenShares) {
  const Arguments common = {"model.dropout=0", "blocks=[scaled]",
                            "train={length: 8 steps, log_every: 1 step}"};
  ASSERT_THAT(run("1", common), ends_with(0));
  for (const int count : {2, 3}) {
    const std::string name = std::to_string(count);
    ASSERT_THAT(run(name, common + ranks(count)),
                ends_with(0, {concat("SyncBN: 2 norms take their statistics over ", count, " ranks")}));
    const std::vector<Json> lines = records(name, "train");
    ASSERT_EQ(lines.size(), 8);
    for (size_t i = 0; i < lines.size(); ++i)
      EXPECT_NEAR(lines[i]["loss"], records("1", "train")[i]["loss"], 1e-4) << name << i;
    for (const auto& [key, tensor] : weights(name))
      EXPECT_LT(relative_error(tensor, weights("1").at(key)), 1e-3) << name << key;
  }
}

TEST_F(Ranks, ShowOneLogAndShareTheCores) {
  const Outcome outcome = run("run", ranks(2) + Arguments{"threads=auto", "device=cpu"});
  ASSERT_THAT(outcome, ends_with(0));
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(outcome.out.find("completed"), outcome.out.rfind("completed"));

  const auto threads_in = [](const std::string& log) { return std::stoi(log.substr(log.find("cpu, ") + 5)); };
  EXPECT_EQ(threads_in(outcome.out),
            std::max(threads_in(run("alone", {"threads=auto", "device=cpu"}).out) / 2, 1));
  EXPECT_THAT(run("run", ranks(2)), ends_with(0, {"already finished"}));
}

TEST_F(Ranks, EvaluateEachSampleOnceEvenIfThereAreTooFewToGoRound) {
  ASSERT_THAT(run("run"), ends_with(0));
  for (const char* length : {"data.val.dataset.length=37", "data.val.dataset.length=2"}) {
    const Arguments command = {"eval", "run", "--json", "eval.batch_size=4", length};
    const Outcome alone = dtengine(command);
    ASSERT_THAT(alone, ends_with(0));
    for (const int count : {2, 3}) EXPECT_EQ(dtengine(command + ranks(count)).out, alone.out) << count;
  }
}

TEST_F(Ranks, AllObeyAnEarlyExit) {
  ASSERT_THAT(run("run", ranks(3) + Arguments{"train.length=50 epochs", "eval.stop_at.top1=0.8"}),
              ends_with(0, {"target_reached"}));
  EXPECT_LT(result("run")["step"], 300);
  EXPECT_EQ(records("run", "val").back()["samples"], 37);
}

TEST_F(Ranks, MayUseDifferentParametersAndAverageDeclaredBuffers) {
  const Arguments settings = {"model=branching", "train={length: 3 steps, accumulate: 1}"};
  EXPECT_THAT(run("refused", ranks(3) + settings + Arguments{"model.torch_norm=true"}),
              ends_with(2, {"cannot reach the torch::nn batch norm 'plain_norm'", "train.sync_bn=false"}));
  ASSERT_THAT(run("run", ranks(3) + settings),
              ends_with(0, {"stay local, as a rank may skip them: left.norm, right.norm, idle.norm"}));
  const NamedTensors final = weights("run");
  // Ranks 0, 1 and 2 have 5, 5 and 6 of the 16 images. Each starts its own weights at 0.5 + rank.
  EXPECT_FLOAT_EQ(final.at("averaged").item<float>(), ((5 * 1) + (5 * 2) + (6 * 3)) / 16.0F);
  EXPECT_EQ(final.at("own").item<float>(), 1);
  EXPECT_TRUE(final.at("idle.conv.weight").eq(0.5).all().item<bool>());
  for (const char* name : {"left.norm.bias", "right.norm.bias"}) {
    const auto moved = (final.at(name) - 0.5).abs().max().item<float>();
    EXPECT_TRUE(moved > 1e-4 && moved < 0.1) << name << " moved by " << moved;
  }
}

TEST_F(Ranks, TrainADetectorWhenOneHasNoObjects) {
  ASSERT_THAT(
      run("run", ranks(3) + Arguments{"model={name: box_finder, backbone: {name: resnet, depth: 20}}",
                                      "data.batch_size=3", "train={length: 2 steps, accumulate: 1}",
                                      "data.val.dataset=boxes",
                                      "data.train={dataset: boxes, sampler: sequential, transforms: []}"}),
      ends_with(0));
  EXPECT_EQ(result("run")["metrics"], Json({{"boxes", 6}}));
}

class RanksInEachPrecision : public RanksFixture, public testing::WithParamInterface<const char*> {};

TEST_P(RanksInEachPrecision, ResumeToTheBit) {
  const Arguments settings = ranks(2) + Arguments{concat("precision=", GetParam()),
                                                  "loss_scaling={scale: 262144, growth_interval: 3}"};
  ASSERT_THAT(run("unbroken", settings), ends_with(0));
  ASSERT_THAT(run("broken", settings, {{"TINY_FAULT", "kill 13 1"}}), ends_with(1));
  ASSERT_THAT(run("broken", settings, file_fault(SIGKILL, 9, "step-000000015")),
              ends_with(1, {"resuming after step 5"}));
  ASSERT_THAT(run("broken", settings, {{"TINY_FAULT", "term 5 1"}}),
              ends_with(143, {"interrupted at step 13"}));
  ASSERT_THAT(run("broken", settings, {{"TINY_FAULT", "term_in_evaluation 3 1"}}),
              ends_with(143, {"interrupted at step 18"}));
  ASSERT_THAT(run("broken", settings + Arguments{"data.workers=3"}), ends_with(0));
  expect_same_run("broken", "unbroken");
}

INSTANTIATE_TEST_SUITE_P(Ranks, RanksInEachPrecision, testing::Values("fp32", "fp16"),
                         [](const auto& test) { return test.param; });

TEST_F(Ranks, ResumeOnAnotherNumberAtTheSameSampleAndRate) {
  const auto traced = [&](const std::string& name, int count, const std::string& fault) {
    return run(name,
               ranks(count) +
                   Arguments{"train={length: 1 epoch, log_every: 1 step}", "data.train.dataset.length=96"},
               {{"TINY_TRACE", scratch / (name + ".trace")}, {"TINY_FAULT", fault}});
  };
  ASSERT_THAT(traced("unbroken", 2, ""), ends_with(0));
  for (const int count : {1, 3}) {
    const std::string name = std::to_string(count);
    ASSERT_THAT(traced(name, 2, "term 4 1"), ends_with(143, {"interrupted at step 2"}));
    ASSERT_THAT(traced(name, count, ""), ends_with(0, {"resuming after step 2"}));

    std::ifstream trace(scratch / (name + ".trace"));
    const std::multiset<int> seen(std::istream_iterator<int>(trace), {});
    EXPECT_EQ(seen.size(), 96);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 96);
    for (int i = 0; i < 6; ++i) EXPECT_EQ(records(name).at(i)["lr"], records("unbroken").at(i)["lr"]);
  }
}

TEST_F(Ranks, AgreeToSkipAStepThatOverflowsOnOne) {
  const Arguments settings = ranks(2) + Arguments{"precision=fp16", "loss_scaling.scale=128",
                                                  "train={length: 4 steps, sync_bn: true}"};
  ASSERT_THAT(run("run", settings, {{"TINY_FAULT", "overflow 3 1"}}), ends_with(0, {"step 2 is skipped"}));
  EXPECT_EQ(records("run")[0]["skipped_steps"], 1);
  EXPECT_EQ(weights("run").at("bn1.num_batches_tracked").item<int64_t>(), 6);
}

TEST_F(Ranks, AreBenchedWithABatchSizeForEach) {
  const Outcome outcome =
      dtengine(Arguments{"bench", "tiny.yaml", "--iterations=2", "--batch-sizes=4,6"} + ranks(2));
  ASSERT_THAT(outcome, ends_with(0));
  EXPECT_EQ(Json::parse(outcome.out)["ngpus"], Json::array({2}));
  EXPECT_GT(Json::parse(outcome.out)["metrics"]["2"]["6"]["images_per_second"], 0);
}

/// With one GPU, this is the test that runs NCCL and the reducer.
TEST_F(Cli, AJobOfOneRankGivesThePlainRunsResult) {
  ASSERT_THAT(run("plain", {"train.length=4 steps"}), ends_with(0));
  ASSERT_THAT(run("rank", {"train={length: 4 steps, sync_bn: true}"}, rank_variables(0, 1, free_port())),
              ends_with(0, {"SyncBN: 2 norms"}));
  for (const auto& [key, tensor] : weights("rank"))
    EXPECT_LT(relative_error(tensor, weights("plain").at(key)), 1e-3) << key;
}

}  // namespace
}  // namespace dtengine::test
