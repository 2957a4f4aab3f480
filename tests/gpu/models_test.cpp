#include <torch/torch.h>

#include "tests/gpu/gpu_fixture.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

class EachModel : public Gpu, public testing::WithParamInterface<std::string> {};

TEST_P(EachModel, FollowsTheCpusLosses) {
  Arguments logged = recipe(GetParam()) + Arguments{"train.log_every=1 step", "data.val=null"};
  // On a GPU, norms in the mask head would see its spare slots too.
  if (GetParam() == "mask_rcnn") logged.emplace_back("blocks={name: repvgg, exclude: roi_heads}");
  // In such small networks, each step magnifies rounding in proportion to the learning rate. A GPU holds that
  // in fp32, so for fp64 it is a power of two.
  for (const auto& [precision, rate, limit] : {std::tuple("fp64", 0x1p-9, 1e-6), {"fp32", 1e-7, 1e-3}}) {
    const auto losses = [&](const std::string& device) {
      const std::string name = device + precision;
      EXPECT_THAT(run(name, logged + Arguments{"device=" + device, concat("precision=", precision),
                                               concat("optimizer.lr=", number_text(rate))}),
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

TEST_P(EachModel, GivesTheSameBitsWithCudaGraphs) {
  // Only a detector's shapes vary.
  const Arguments arguments =
      recipe(GetParam(), 4) +
      Arguments{is_detector(GetParam()) ? "train.length=8 steps" : "train.length=3 steps", "precision=bf16"};
  const Outcome captured = run("captured", arguments + Arguments{"train.cuda_graphs=true"});
  if (GetParam() == "routed_randwire") {
    EXPECT_THAT(captured, ends_with(1, {"cannot be captured as a CUDA graph, because aten::"}));
    return;
  }
  ASSERT_THAT(captured, ends_with(0, {"is captured as a CUDA graph"}));
  ASSERT_THAT(run("plain", arguments), ends_with(0));
  expect_same_run("captured", "plain");
}

INSTANTIATE_TEST_SUITE_P(, EachModel, testing::ValuesIn(model_names()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace dtengine::test
