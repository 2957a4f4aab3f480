#include <fcntl.h>
#include <unistd.h>

#include "engine/checkpoint/safetensors.h"
#include "tests/support/cli_fixture.h"
#include "tests/support/helpers.h"
#include "tests/support/image_files.h"

namespace dtengine::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Training = Cli;

std::vector<int> steps_of(const std::vector<Json>& records) {
  std::vector<int> steps;
  steps.reserve(records.size());
  for (const Json& record : records) steps.push_back(record["step"]);
  return steps;
}

TEST_F(Training, LearnsAndLeavesTheDocumentedFolder) {
  const Outcome outcome = dtengine({"run", "tiny.yaml", "train.length=62 steps", "eval.every=5 epochs"});
  ASSERT_THAT(outcome, ends_with(0, {"completed at step 62", "images/s"}));
  EXPECT_EQ(outcome.out.find_first_of("\r\x1b"), std::string::npos);

  const Json ending = result("runs/tiny");
  EXPECT_EQ(ending["status"], "completed");
  EXPECT_GT(ending["metrics"]["top1"], 0.9);
  EXPECT_THAT(steps_of(records("runs/tiny", "val")), ElementsAre(30, 60, 62));
  EXPECT_EQ(records("runs/tiny", "val").back()["samples"], 37);
  const Json first = records("runs/tiny", "train").front();
  EXPECT_EQ(first["lr"], 0.05);
  EXPECT_EQ(first["epoch"], 4.0 / 6);
  EXPECT_TRUE(first["loss"] == first["cross_entropy"] && first["top1"] <= first["top5"]);
  EXPECT_THAT(
      checkpoints("runs/tiny"),
      ElementsAre("step-000000055.safetensors", "step-000000060.safetensors", "step-000000062.safetensors"));
  EXPECT_THAT(read_text(scratch / "runs/tiny/stdout.log"), HasSubstr("validation at step 30"));
  EXPECT_EQ(read_safetensors(scratch / "runs/tiny/final.safetensors").metadata.at("class_names"),
            R"(["0","1","2","3","4","5"])");
}

TEST_F(Training, TheResolvedConfigRunsAsItIs) {
  ASSERT_THAT(run("first"), ends_with(0));
  ASSERT_THAT(dtengine({"run", "first/config.yaml", "output_dir=second"}), ends_with(0));
  expect_same_run("second", "first");
  ASSERT_THAT(run("third", {"seed=1"}), ends_with(0));
  EXPECT_NE(records("third"), records("first"));
}

TEST_F(Training, AccumulationAndPlainKernelsChangeOnlyRounding) {
  const Arguments common = {"model={norm: false, dropout: 0}", "optimizer={lr: 0.02, clip_norm: 0.5}",
                            "train.length=4 steps"};
  const auto weights_with = [&](const std::string& name, const std::string& setting) {
    EXPECT_THAT(run(name, common + Arguments{setting}), ends_with(0));
    return weights(name);
  };
  const NamedTensors whole = weights_with("whole", "train.accumulate=1");
  for (const auto& [name, setting] : {std::pair("uneven", "train.accumulate=5"), {"plain", "kernels=aten"}}) {
    for (const auto& [key, tensor] : weights_with(name, setting))
      EXPECT_LT(relative_error(tensor, whole.at(key)), 1e-5) << name << key;
    EXPECT_NEAR(records(name)[0]["loss"], records("whole")[0]["loss"], 1e-5);
  }
}

TEST_F(Training, StopsAtTheFirstEvaluationThatMeetsItsTarget) {
  ASSERT_THAT(run("run", {"train.length=50 epochs", "eval.stop_at.top1=0.8"}),
              ends_with(0, {"target_reached"}));
  std::vector<Json> evaluations = records("run", "val");
  EXPECT_EQ(result("run")["step"], evaluations.back()["step"]);
  EXPECT_GE(evaluations.back()["top1"], 0.8);
  evaluations.pop_back();
  ASSERT_FALSE(evaluations.empty());
  for (const Json& earlier : evaluations) EXPECT_LT(earlier["top1"], 0.8);
}

TEST_F(Training, StopsWhenPatienceRunsOut) {
  ASSERT_THAT(run("run", {"optimizer.lr=0", "model.norm=false", "eval.patience=2"}), ends_with(0));
  EXPECT_EQ(result("run")["status"], "no_improvement");
  EXPECT_EQ(result("run")["step"], 18);
  EXPECT_EQ(result("run")["best"]["step"], 6);
}

TEST_F(Training, WithoutValidationDataNothingIsEvaluated) {
  ASSERT_THAT(run("run", {"data.val=null"}), ends_with(0));
  EXPECT_TRUE(records("run", "val").empty());
  EXPECT_FALSE(fs::exists(scratch / "run/best.safetensors"));
  EXPECT_THAT(dtengine({"eval", "run"}), ends_with(2, {"data.val.dataset: missing"}));
  EXPECT_THAT(dtengine({"eval", "run/final.safetensors"}),
              ends_with(2, {"run/final.safetensors: data.val.dataset: missing"}));
}

TEST_F(Training, FrozenParametersKeepTheirLoadedValues) {
  ASSERT_THAT(run("first"), ends_with(0));
  ASSERT_THAT(run("second", {"weights=first/final.safetensors", "optimizer.freeze=[conv*]"}), ends_with(0));
  const NamedTensors before = weights("first");
  const NamedTensors after = weights("second");
  EXPECT_TRUE(at::equal(after.at("conv2.weight"), before.at("conv2.weight")));
  EXPECT_FALSE(at::equal(after.at("fc.weight"), before.at("fc.weight")));
}

TEST_F(Training, BlocksNestInAThirdPartysModel) {
  ASSERT_THAT(run("run", {"blocks=[scaled, {name: scaled, prefix: conv2}]"}),
              ends_with(0, {"changed 2 of 2 layers", "changed 1 of 2 layers"}));
  const NamedTensors trained = weights("run");
  EXPECT_NE(trained.at("conv2.conv.factor").item<float>(), 1);
  EXPECT_TRUE(trained.contains("conv2.conv.norm.running_mean") && !trained.contains("bn2.weight"));
  // eval fuses the blocks, which rounds differently.
  const Json fused = Json::parse(dtengine({"eval", "run", "--json"}).out)["metrics"];
  EXPECT_EQ(fused["top1"], result("run")["metrics"]["top1"]);
  EXPECT_NEAR(fused["loss"], result("run")["metrics"]["loss"], 1e-6);
}

TEST_F(Training, TheSameLoopTrainsADetector) {
  ASSERT_THAT(
      run("run", {"model={name: box_finder, backbone: {name: resnet, depth: 20}}", "data.batch_size=4",
                  "train.length=2 steps", "data.train={dataset: boxes, transforms: [horizontal_flip]}",
                  "data.val.dataset=boxes"}),
      ends_with(0));
  const Json line = records("run", "train").at(0);
  EXPECT_NEAR(line["loss"], line["near"].get<double>() + line["far"].get<double>(), 1e-5);
  EXPECT_EQ(result("run")["metrics"], Json({{"boxes", 6}}));
}

TEST_F(Training, ATerminalGetsAProgressBar) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  ASSERT_TRUE(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  ASSERT_THAT(
      Process(scratch.path(), run_command("run", {"train.length=3 steps"}), {}, ptsname(terminal)).wait(),
      ends_with(0));
  std::string shown(4096, 0);
  shown.resize(std::max<ssize_t>(read(terminal, shown.data(), shown.size()), 0));
  close(terminal);
  EXPECT_THAT(shown,
              testing::ContainsRegex(
                  R"(\[#+\.+\] 1/3  loss [0-9.]+  top1 [0-9.]+  lr [0-9.]+  [0-9]+ img/s  [0-9a-z]+ left)"));
  EXPECT_THAT(shown, testing::Not(HasSubstr("images/s")));
}

TEST_F(Training, TheDemoLearnsItsBundledImages) {
  ASSERT_THAT(dtengine({"run", source_dir() / "configs/quickstart.yaml", "train={length: 80 steps}",
                        "data.batch_size=32", "threads=1", "schedule.warmup.length=10 steps"}),
              ends_with(0, {"6000 training and 1000 validation images, 10 classes"}));
  EXPECT_GT(result("runs/quickstart")["metrics"]["top1"], 0.5);
}

}  // namespace
}  // namespace dtengine::test
