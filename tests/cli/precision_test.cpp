#include <csignal>

#include "tests/support/cli_fixture.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using Precision = Cli;

TEST_F(Precision, SixteenBitsLearnOverFp32WeightsAndStayNearFp32) {
  const Arguments common = {"model.dropout=0", "train.length=10 epochs", "loss_scaling.scale=1024"};
  ASSERT_THAT(run("fp32", common), ends_with(0));
  for (const std::string name : {"bf16", "fp16", "fp64"}) {
    ASSERT_THAT(run(name, common + Arguments{"precision=" + name}), ends_with(0, {", " + name}));
    const double difference =
        std::abs(records(name)[0]["loss"].get<double>() - records("fp32")[0]["loss"].get<double>());
    EXPECT_TRUE(difference > 0 && difference < 0.02) << name << " " << difference;
    EXPECT_GT(result(name)["metrics"]["top1"], 0.9) << name;
    EXPECT_EQ(weights(name).at("conv2.weight").scalar_type(), name == "fp64" ? at::kDouble : at::kFloat);
  }
}

TEST_F(Precision, TheScaleFallsUntilGradientsFitAndThenGrows) {
  ASSERT_THAT(run("run", {"precision=fp16", "loss_scaling={scale: 4194304, growth_interval: 4}",
                          "train.log_every=1 step"}),
              ends_with(0));
  double expected = 4194304;
  int skips = 0;
  int growths = 0;
  int streak = 0;
  for (const Json& line : records("run", "train")) {
    if (line["skipped_steps"] == 1) {
      expected /= 2;
      streak = 0;
      ++skips;
    } else if (++streak % 4 == 0) {
      expected *= 2;
      ++growths;
    }
    EXPECT_EQ(line["loss_scale"], expected) << line;
  }
  EXPECT_TRUE(skips > 0 && growths > 0);
  EXPECT_EQ(result("run")["step"], 24);
}

TEST_F(Precision, ASkippedStepLeavesWeightsAndRunningStatisticsAsTheyWere) {
  const Arguments common = {"precision=fp16", "loss_scaling={scale: 128, dynamic: false}",
                            "schedule=constant", "optimizer=adamw"};
  ASSERT_THAT(run("two", common + Arguments{"train.length=2 steps"}), ends_with(0));
  ASSERT_THAT(run("three", common + Arguments{"train.length=3 steps"}, {{"TINY_FAULT", "overflow 6"}}),
              ends_with(0, {"step 3 is skipped"}));
  for (const auto& [name, tensor] : weights("three"))
    EXPECT_TRUE(at::equal(tensor, weights("two").at(name))) << name;
  const Json line = records("three", "train").back();
  EXPECT_TRUE(line["loss"] == records("two", "train").back()["loss"] && line["loss_scale"] == 128) << line;
}

TEST_F(Precision, AFixedScaleThatAlwaysOverflowsEndsTheRun) {
  const Arguments common = {"precision=fp16", "train.length=60 steps", "loss_scaling.dynamic=false"};
  EXPECT_THAT(run("run", common + Arguments{"loss_scaling.scale=1e20"}),
              ends_with(1, {"50 steps in a row have been skipped", "a lower loss_scaling.scale"}));
  ASSERT_THAT(run("run", common + Arguments{"loss_scaling.scale=128", "--allow-changes"}), ends_with(0));
  EXPECT_EQ(records("run", "train").back()["loss_scale"], 128);
}

TEST_F(Precision, TheScaleIsResumed) {
  const Arguments settings = {"precision=fp16", "loss_scaling={scale: 1048576, growth_interval: 3}"};
  ASSERT_THAT(run("unbroken", settings), ends_with(0));
  ASSERT_THAT(run("broken", settings, {{"TINY_FAULT", "kill 27"}}), ends_with(-SIGKILL));
  ASSERT_THAT(run("broken", settings), ends_with(0, {"resuming after step 10"}));
  expect_same_run("broken", "unbroken");
}

TEST_F(Precision, Bf16ResumesToTheBit) {
  ASSERT_THAT(run("unbroken", {"precision=bf16"}), ends_with(0));
  ASSERT_THAT(run("broken", {"precision=bf16"}, {{"TINY_FAULT", "kill 27"}}), ends_with(-SIGKILL));
  ASSERT_THAT(run("broken", {"precision=bf16"}), ends_with(0, {"resuming after step 10"}));
  expect_same_run("broken", "unbroken");
}

TEST_F(Precision, AutoIsStoredAsWhatItBecameAndKeptOnOtherHardware) {
  ASSERT_THAT(run("auto", {"precision=auto", "train.length=1 step"}), ends_with(0));
  EXPECT_THAT(read_text(scratch / "auto/config.yaml"),
              testing::ContainsRegex("\nprecision: (fp32|bf16|fp16)\n"));
  // No hardware would choose fp64.
  ASSERT_THAT(run("run", {"precision=fp64", "train.time_limit=0.001 s"}), ends_with(0, {"time_limit"}));
  EXPECT_THAT(run("run", {"precision=auto"}), ends_with(0, {"resuming after step 1", ", fp64"}));
}

TEST_F(Precision, AProcessorWithoutTheTypeIsSaidToLackIt) {
  // oneDNN then sees a processor with neither type.
  EXPECT_THAT(
      run("run", {"device=cpu", "precision=fp16", "train.length=1 step"}, {{"ONEDNN_MAX_CPU_ISA", "AVX2"}}),
      ends_with(0, {"warning: this processor has no fp16 arithmetic: it is emulated"}));
}

TEST_F(Cli, CudaWithoutAGpuIsAClearError) {
  EXPECT_THAT(run("run", {"device=cuda"}, {{"CUDA_VISIBLE_DEVICES", ""}}),
              ends_with(2, {"device: cuda cannot be used", "set device=cpu"}));
  EXPECT_THAT(run("run", {"device=auto", "train.length=1 step"}, {{"CUDA_VISIBLE_DEVICES", ""}}),
              ends_with(0, {"on cpu"}));
}

TEST_F(Cli, RunningOutOfMemoryNamesAccumulation) {
  EXPECT_THAT(
      run("run", {}, {{"TINY_FAULT", "too_large 3"}, {"ASAN_OPTIONS", "allocator_may_return_null=1"}}),
      ends_with(1, {"Set train.accumulate=4"}));
}

TEST_F(Cli, TheVariableThatHoldsATenToAvx2HoldsTheKernelsToo) {
  const Outcome outcome =
      run("run", {"device=cpu", "precision=auto", "train.length=1 step"}, {{"ATEN_CPU_CAPABILITY", "avx2"}});
  EXPECT_THAT(outcome, ends_with(0, {"tuned kernels (", "), fp32"}));
  EXPECT_THAT(outcome.out, testing::Not(testing::HasSubstr("AVX3")));
}

}  // namespace
}  // namespace dtengine::test
