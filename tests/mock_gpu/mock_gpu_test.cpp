#include <torch/torch.h>

#include <sstream>

#include "engine/images/formats.h"
#include "tests/support/helpers.h"
#include "tests/support/ranks_fixture.h"

namespace dtengine::test {
namespace {

using testing::IsEmpty;

const std::map<std::string, std::string>& small_models() {
  const std::string backbone =
      "backbone: {name: resnet, depth: 18, base_width: 8}, max_detections: 5, min_score: 0";
  static const std::map<std::string, std::string> kModels = {
      {"resnet", "{name: resnet, depth: 18, base_width: 8}"},
      {"repvgg", "{name: repvgg, variant: a0}"},
      {"mobilenet_v2", "{name: mobilenet_v2, width: 0.25}"},
      {"mobilenet_v3", "{name: mobilenet_v3, variant: small, width: 0.25}"},
      {"shufflenet_v2", "{name: shufflenet_v2, width: 0.5}"},
      {"randwire", "{name: randwire, width: 4, nodes: 6, small_images: true}"},
      {"routed_randwire", "{name: randwire, width: 4, nodes: 6, small_images: true, routed: true}"},
      {"ssd", "{name: ssd, size: 48, extra_width: 8, " + backbone + "}"},
      // It samples all candidates, since a GPU draws them in another way than the CPU.
      {"mask_rcnn", "{name: mask_rcnn, fpn_width: 8, box_width: 16, mask_width: 8, roi_samples: 64, " +
                        backbone +
                        ", rpn: {anchor_size: 8, train_proposals: 12, test_proposals: 10, samples: 4096}}"}};
  return kModels;
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& [name, model] : small_models()) names.push_back(name);
  return names;
}

class MockGpu : public RanksFixture {
 protected:
  MockGpu() { program = program.parent_path() / "dtengine_on_mock_gpu"; }

  static bool is_detector(const std::string& name) { return name == "ssd" || name == "mask_rcnn"; }

  /// Three steps with blocks, EMA and, for a classifier, mixing.
  static Arguments recipe(const std::string& name, int batch_size = 8) {
    const std::string resize =
        name == "ssd" ? "{name: resize, size: [48, 48]}" : "{name: shortest_edge_resize, sizes: [48]}";
    const std::string data = is_detector(name)
                                 ? "{name: scenes, size: 64, size_jitter: 0.4, objects: [0, 2], length: "
                                 : "{name: synthetic, size: 32, length: ";
    return {"device=cuda",
            "model={}",
            "model=" + small_models().at(name),
            "data={}",
            concat("data={batch_size: ", batch_size, ", train: {dataset: ", data, "64}, transforms: [",
                   is_detector(name) ? resize : "mixup", "]}, val: {dataset: ", data, "3}}}"),
            name == "repvgg" ? "blocks={name: repvgg, include: [stage0, stage1]}" : "blocks=repvgg",
            "optimizer.lr=0.001",
            "loss_scaling.scale=64",
            "train={length: 3 steps, accumulate: 1, ema: {decay: 0.9}, log_every: 100 steps}"};
  }

  /// The mock's counts for the steps after the first, which has the set-up in it.
  std::vector<Json> counted(const std::string& name, const Arguments& arguments,
                            Environment environment = {}) const {
    environment["MOCK_GPU_LOG"] = scratch / (name + ".log");
    EXPECT_THAT(run(name, arguments, environment), ends_with(0, {"mock GPU"}));
    std::istringstream lines(read_text(scratch / (name + ".log.0")));
    std::vector<Json> steps;
    for (std::string line; std::getline(lines, line);) steps.push_back(Json::parse(line));
    EXPECT_EQ(steps.size(), 3);
    if (!steps.empty()) steps.erase(steps.begin());
    return steps;
  }
};

class EachModel : public MockGpu, public testing::WithParamInterface<std::string> {};

TEST_P(EachModel, FollowsTheCpusLosses) {
  Arguments logged = recipe(GetParam()) + Arguments{"train.log_every=1 step", "data.val=null"};
  // On a GPU, norms in the mask head would see its spare slots too.
  if (GetParam() == "mask_rcnn") logged.emplace_back("blocks={name: repvgg, exclude: roi_heads}");
  // In such small networks, each step magnifies rounding in proportion to the learning rate.
  for (const auto& [precision, rate, limit] : {std::tuple("fp64", 1e-3, 1e-6), {"fp32", 1e-7, 1e-3}}) {
    const auto losses = [&](const std::string& device) {
      const std::string name = device + precision;
      EXPECT_THAT(run(name, logged + Arguments{"device=" + device, concat("precision=", precision),
                                               concat("optimizer.lr=", rate)}),
                  ends_with(0));
      std::vector<double> all;
      for (const Json& line : records(name)) all.push_back(line["loss"]);
      return at::tensor(all);
    };
    const at::Tensor on_gpu = losses("cuda");
    ASSERT_EQ(on_gpu.numel(), 3);
    EXPECT_LT(relative_error(on_gpu, losses("cpu")), limit) << precision;
  }
}

INSTANTIATE_TEST_SUITE_P(, EachModel, testing::ValuesIn(model_names()),
                         [](const auto& each) { return each.param; });

class EachModelAndPrecision : public MockGpu,
                              public testing::WithParamInterface<std::tuple<std::string, const char*>> {};

TEST_P(EachModelAndPrecision, TrainsOnTwoRanksWithoutWaitingAndResumesToTheBit) {
  const auto& [name, precision] = GetParam();
  const Arguments arguments = recipe(name, 4) + ranks(2) + Arguments{concat("precision=", precision)};
  // Routing waits at each of its 6 nodes and at the input, in 3 stages, and then to learn which were used.
  const size_t most_waits = name == "routed_randwire" ? (3 * 7) + 1 : 0;
  for (const Json& step : counted("whole", arguments))
    EXPECT_LE(step["synchronisations"].size(), most_waits) << step;

  ASSERT_THAT(run("broken", arguments + Arguments{"train.time_limit=0.001 s"}), ends_with(0, {"time_limit"}));
  ASSERT_THAT(run("broken", arguments), ends_with(0, {"resuming after step 1"}));
  EXPECT_TRUE(read_bytes(scratch / "broken/final.safetensors") ==
              read_bytes(scratch / "whole/final.safetensors"));

  scratch.write("a.png", encode_png(Image({48, 48}, 3, {9, 99, 199})));
  for (const Arguments& command :
       {Arguments{"eval", "whole"}, {"predict", "whole", "a.png"}, {"export", "whole", "--out", "out.pt"}})
    EXPECT_THAT(dtengine(command + Arguments{"device=cuda", "distributed.processes=1"}),
                ends_with(0, {"are fused"}));
}

INSTANTIATE_TEST_SUITE_P(, EachModelAndPrecision,
                         testing::Combine(testing::ValuesIn(model_names()),
                                          testing::Values("fp32", "bf16", "fp16")),
                         [](const auto& each) {
                           return std::get<0>(each.param) + "_" + std::get<1>(each.param);
                         });

TEST_F(MockGpu, ADetectorsKernelLaunchesDoNotGrowWithTheBatch) {
  for (const std::string name : {"ssd", "mask_rcnn"}) {
    const auto kernels = [&](int batch_size) {
      return counted(concat(name, batch_size), recipe(name, batch_size) + Arguments{"data.val=null"})
          .at(1)["kernels"]
          .get<int>();
    };
    EXPECT_EQ(kernels(12), kernels(3)) << name;
  }
}

TEST_F(MockGpu, EachOptimizerStepsWithoutWaiting) {
  for (const std::string name : {"sgd", "adamw", "rmsprop"}) {
    const Arguments arguments = {"device=cuda", "precision=fp16", "train.length=3 steps",
                                 "optimizer={name: " + name + ", lr: 0.001, clip_norm: 1, larc: {}}"};
    for (const Json& step : counted(name, arguments))
      EXPECT_THAT(step["synchronisations"], IsEmpty()) << name;
  }
}

TEST_F(MockGpu, NoticesAPlantedItemAndAPlantedCpuTensor) {
  const Arguments arguments = {"device=cuda", "train={length: 3 steps, accumulate: 1}"};
  const std::vector<Json> steps = counted("item", arguments, {{"TINY_FAULT", "item 3"}});
  EXPECT_THAT(steps.at(0)["synchronisations"], IsEmpty());
  EXPECT_EQ(steps.at(1)["synchronisations"], Json({"aten::_local_scalar_dense"}));
  EXPECT_THAT(run("cpu", arguments, {{"TINY_FAULT", "cpu_tensor 3"}}),
              ends_with(1, {"Expected all tensors to be on the same device"}));
}

TEST_F(MockGpu, RanksGiveTheLossesOfOne) {
  const Arguments exact = {"device=cuda", "precision=fp64", "model.dropout=0",
                           "train={length: 4 steps, log_every: 1 step}"};
  ASSERT_THAT(run("one", exact), ends_with(0));
  ASSERT_THAT(run("three", exact + ranks(3)), ends_with(0, {"SyncBN"}));
  for (const auto& [name, tensor] : weights("one"))
    EXPECT_LT(relative_error(weights("three").at(name), tensor), 1e-9) << name;
}

TEST_F(MockGpu, RanksThatUseDifferentParametersLaunchCollectivesInOneOrder) {
  const Arguments settings =
      ranks(3) + Arguments{"model=branching", "train={length: 3 steps, accumulate: 1}"};
  ASSERT_THAT(run("gpu", settings + Arguments{"device=cuda"}), ends_with(0));
  ASSERT_THAT(run("cpu", settings + Arguments{"device=cpu"}), ends_with(0));
  for (const auto& [name, tensor] : weights("cpu"))
    EXPECT_TRUE(at::allclose(weights("gpu").at(name), tensor, 1e-3, 1e-3)) << name;
}

TEST_F(MockGpu, ARankThatWaitsForItsGpuRecordsThatAnotherHasDied) {
  EXPECT_THAT(
      run("run", ranks(2) + Arguments{"device=cuda", "train.log_every=1 step"}, {{"TINY_FAULT", "kill 5 1"}}),
      ends_with(1, {"rank 1 has died"}));
  EXPECT_EQ(result("run")["status"], "failed");
}

}  // namespace
}  // namespace dtengine::test
