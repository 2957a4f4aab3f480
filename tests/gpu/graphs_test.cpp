#include <csignal>
#include "tests/gpu/gpu_fixture.h"

namespace dtengine::test {
namespace {

class CudaGraphs : public Gpu {
 protected:
  /// Through the warmup, evaluations of the EMA, dropout, accumulation, and a resume in the warmup.
  void expect_same_as_uncaptured(const Arguments& more) const {
    const Arguments plain = Arguments{"device=cuda", "train.ema.decay=0.7", "train.log_every=1 step"} + more;
    const Arguments captured = plain + Arguments{"train.cuda_graphs=true"};
    ASSERT_THAT(run("plain", plain), ends_with(0));
    ASSERT_THAT(run("captured", captured), ends_with(0, {"is captured as a CUDA graph"}));
    expect_same_run("captured", "plain");

    ASSERT_THAT(run("resumed", captured, file_fault(SIGKILL, 1, "step-000000010")),
                testing::Not(ends_with(0)));
    ASSERT_THAT(run("resumed", captured), ends_with(0, {"resuming after step 5", "is captured"}));
    expect_same_run("resumed", "plain");
  }
};

TEST_F(CudaGraphs, EqualUncapturedStepsWithSgd) {
  expect_same_as_uncaptured({"optimizer.larc={}", "optimizer.clip_norm=1"});
}

TEST_F(CudaGraphs, EqualUncapturedStepsWithAdamWAndLossScaling) {
  expect_same_as_uncaptured(
      {"optimizer=adamw", "precision=fp16", "loss_scaling={scale: 4194304, growth_interval: 4}"});
}

TEST_F(CudaGraphs, EqualUncapturedStepsWithRmsPropOnTwoRanks) {
  if (!is_mock() && cuda::device_count() < 2) GTEST_SKIP() << "needs two GPUs";
  expect_same_as_uncaptured(ranks(2) + Arguments{"optimizer=rmsprop"});
}

TEST_F(CudaGraphs, NameTheOperationThatCannotBeCaptured) {
  for (const auto& [fault, cause] : {std::pair("item", "aten::item makes the host wait"),
                                     {"upload", "aten::to copies between the host and the GPU"},
                                     {"host_random", "aten::rand draws random numbers on the host"}}) {
    EXPECT_THAT(run(fault, {"device=cuda", "train.cuda_graphs=true"}, {{"TINY_FAULT", concat(fault, " 3")}}),
                ends_with(1, {cause, "train.cuda_graphs=false"}));
  }
}

TEST_F(CudaGraphs, GiveWayToTheProfilerAndMeanNothingOnACpu) {
  for (const std::string setting : {"--profile", "device=cpu"}) {
    const Outcome outcome = run(setting.substr(2), {"device=cuda", "train.cuda_graphs=true", setting});
    EXPECT_THAT(outcome, ends_with(0));
    EXPECT_THAT(outcome, testing::Not(ends_with(0, {"is captured"})));
  }
}

}  // namespace
}  // namespace dtengine::test
