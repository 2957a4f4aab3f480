// Graphs with a free height and width, in ONNX Runtime and OpenVINO beside ATen, at sizes that were never
// traced.
#include "dtengine/detection/stable_topk.h"
#include "dtengine/dynamic_export.h"
#include "tests/onnx/functions.h"

namespace dtengine::test {
namespace {

using at::Tensor;

to_onnx::Graph graph_for_any_size(const Several& function, bool takes_one_sample = false) {
  return to_onnx::convert_for_any_size(
      with_named_outputs(function),
      {.input_name = "images", .sample_sizes = {2, 48, 72}, .takes_one_sample = takes_one_sample},
      /*height_axis=*/1);
}

std::string why_not_any_size(const std::function<Tensor(const Tensor&)>& function) {
  return refusal([&] { graph_for_any_size([&](const Tensor& x) { return std::vector{function(x)}; }); });
}

std::vector<Tensor> noise_of(const std::vector<std::array<int64_t, 3>>& shapes) {
  at::manual_seed(1);
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (const auto& [count, height, width] : shapes) inputs.push_back(at::randn({count, 2, height, width}));
  return inputs;
}

/// Gives the file.
std::string expect_same_at_any_size(const Several& function,
                                    const std::vector<std::array<int64_t, 3>>& shapes = {
                                        {6, 9, 41}, {1, 46, 14}, {2, 48, 72}, {1, 173, 611}}) {
  std::string file = to_onnx::model_file(graph_for_any_size(function));
  expect_same_everywhere(file, function, noise_of(shapes));
  return file;
}

void expect_sides(const std::string& file, const std::string& sides, const std::vector<Size>& rejected) {
  OnnxSession session(file);
  EXPECT_EQ(session.metadata("input_sides"), sides);
  for (const Size size : rejected) {
    EXPECT_THAT([&] { session.run(at::zeros({1, 2, size.height, size.width})); },
                testing::ThrowsMessage<Ort::Exception>(testing::HasSubstr("height_and_width_must_be")))
        << size.text();
  }
}

TEST(OnnxAnySize, ArithmeticOnSizes) {
  const std::string file = expect_same_at_any_size([](const Tensor& x) -> std::vector<Tensor> {
    const auto [count, height, width] = std::tuple(x.size(0), x.size(2), x.size(3));
    const Tensor padded = at::constant_pad_nd(x, {height % 2, (14 - (width % 14)) % 14, 0, 1});
    const Tensor cells = x.flatten(2);
    const std::vector<Tensor> grids = at::meshgrid({at::arange(width), at::arange(height)}, "xy");
    const Tensor sides = at::tensor({width, height}).to(at::kFloat);
    return {padded,
            x.reshape({count * height * width, 2}) + at::arange(count * height * width).unsqueeze(1),
            x.slice(2, 0, (height + 2) / 3).slice(3, width / 4),
            x.clamp(0, static_cast<double>(width)) * (height / width),
            x + grids[0] - (2 * grids[1]),
            x.mean({2, 3}) * sides,
            std::get<0>(stable_topk(cells.select(1, 0), std::min<int64_t>(cells.size(2), 700))),
            at::cat({cells, cells}, 2).narrow(2, height + width - 2, 1),
            x.roll({3, -50}, {2, 3}),
            x.var({2, 3}, /*unbiased=*/false)};
  });
  expect_sides(file, R"({"min":1,"max":8192,"step":1})", {{8193, 1}, {1, 8193}});
}

TEST(OnnxAnySize, AFoldedConvolutionIsNotComputedAgainForItsShape) {
  const Tensor weight = at::randn({4, 2, 3, 3});
  const Tensor mean = at::randn(4);
  const Tensor variance = at::rand(4) + 1;
  const Several function = [&](const Tensor& x) -> std::vector<Tensor> {
    const Tensor half = at::batch_norm(at::conv2d(x, weight, {}, 2, 1), {}, {}, mean, variance,
                                       /*training=*/false, 0.1, 1e-5, /*cudnn_enabled=*/false);
    return {half + at::arange(half.size(3))};
  };
  expect_same_at_any_size(function);
  EXPECT_EQ(std::ranges::count(graph_for_any_size(function).nodes, "Conv", &to_onnx::Node::type), 1);
}

TEST(OnnxAnySize, PoolingAndResizing) {
  expect_same_at_any_size([](const Tensor& x) {
    const Tensor half = at::avg_pool2d(x, 2, 2, 0, /*ceil_mode=*/true);
    // Float32 cannot place a sample within a long side to the tests' tolerance.
    const Tensor corner = x.slice(2, 0, 20).slice(3, 0, 20);
    std::vector<Tensor> outputs = {at::adaptive_avg_pool2d(x, {1, 1}),
                                   at::adaptive_avg_pool2d(x, {3, 6}),
                                   at::max_pool2d(x, x.sizes().slice(2)),
                                   at::upsample_nearest2d(half, x.sizes().slice(2)),
                                   at::upsample_nearest2d(x, {14, 46}),
                                   at::upsample_nearest2d(x, {2 * x.size(2), 2 * x.size(3)}),
                                   at::upsample_bilinear2d(corner, {13, 4}, false),
                                   at::upsample_bicubic2d(corner, {13, 21}, false),
                                   at::_upsample_bilinear2d_aa(corner, {13, 4}, false),
                                   at::_upsample_bicubic2d_aa(corner, {5, 27}, false)};
    for (const auto& [kernel, stride, padding] : {std::array{2, 2, 0}, {3, 2, 1}, {3, 3, 1}, {1, 2, 0}}) {
      outputs.push_back(at::max_pool2d(x, kernel, stride, padding, 1, /*ceil_mode=*/true));
      for (const bool counts_padding : {false, true})
        outputs.push_back(at::avg_pool2d(x, kernel, stride, padding, /*ceil_mode=*/true, counts_padding));
    }
    return outputs;
  });
}

TEST(OnnxAnySize, TwoRoundingsThatRarelyAgree) {
  // As in a ViT under a U-Net. The last slice cuts one cell off at all sides but multiples of 224.
  const auto padded = [](const Tensor& x, int64_t multiple) {
    return at::constant_pad_nd(x, {0, (multiple - (x.size(3) % multiple)) % multiple});
  };
  expect_same_at_any_size(
      [&](const Tensor& x) {
        const Tensor whole = padded(x, 32);
        const Tensor cells = at::avg_pool2d(padded(whole, 14), 1, 16);
        return std::vector{cells.slice(3, 0, whole.size(3) / 16)};
      },
      {{1, 3, 70}, {1, 3, 672}});
}

TEST(OnnxAnySize, AttentionWhoseFirstInputHasOneKey) {
  expect_same_at_any_size(
      [](const Tensor& x) {
        const Tensor tokens = at::avg_pool2d(x, 1, 16).flatten(2).unsqueeze(3) * at::linspace(-1, 1, 16);
        return std::vector{at::scaled_dot_product_attention(tokens, tokens.sin(), tokens.cos())};
      },
      {{1, 5, 5}, {1, 70, 130}});
}

TEST(OnnxAnySize, ALimitThatOnlyLargeImagesReachIsFound) {
  expect_same_at_any_size(
      [](const Tensor& x) {
        const Tensor cells = at::avg_pool2d(x.slice(1, 1), 1, 32).flatten(1);
        return std::vector{std::get<0>(cells.topk(std::min<int64_t>(cells.size(1), 400)))};
      },
      {{2, 70, 33}, {1, 900, 1100}});
}

TEST(OnnxAnySize, ASideThatTheModelDoesNotTakeFailsInTheRuntime) {
  const std::string file = expect_same_at_any_size(
      [](const Tensor& x) {
        if (std::max(x.size(2), x.size(3)) > 3000) throw Error("the image is too long");
        const int64_t window = std::min<int64_t>(x.size(2), 20);
        return std::vector{at::max_pool2d(x.unflatten(3, {-1, 12}).mean(4), {window, 1})};
      },
      {{3, 24, 24}, {1, 60, 2052}});
  expect_sides(file, R"({"min":24,"max":2052,"step":12})", {{12, 24}, {24, 30}, {2064, 24}});
}

TEST(OnnxAnySize, AModelOfOneSizeKeepsIt) {
  const Tensor weight = at::ones({1, int64_t{48} * 72});
  const to_onnx::Graph graph =
      graph_for_any_size([&](const Tensor& x) { return std::vector{at::linear(x.flatten(2), weight)}; });
  EXPECT_THAT(graph.inputs.front().shape, testing::ElementsAre(to_onnx::Declaration::kBatchSize, 2, 48, 72));
  EXPECT_THAT(graph.metadata, testing::IsEmpty());
}

TEST(OnnxAnySize, AGraphForOneSampleLoopsOverABatch) {
  const auto by_sample = [](const Tensor& x) {
    std::vector<Tensor> sums;
    sums.reserve(x.size(0));
    for (const Tensor& sample : x.unbind()) sums.push_back(sample.masked_select(sample.gt(2)).sum());
    return std::vector{at::stack(sums), x.amax(1)};
  };
  expect_same_everywhere(to_onnx::model_file(to_onnx::repeated_for_each_sample(
                             graph_for_any_size(by_sample, /*takes_one_sample=*/true))),
                         by_sample, noise_of({{3, 17, 5}, {1, 2, 3}, {5, 40, 33}}));
}

TEST(OnnxAnySize, WhatWouldBeWrongAtSomeSizeIsRefusedWithARemedy) {
  std::map<int64_t, Tensor> ramps;
  const auto with_kept_ramp = [&](const Tensor& x, bool asks) {
    Tensor& ramp = ramps[x.size(3)];
    if (!ramp.defined() || (asks && DynamicExport::is_tracing())) ramp = at::arange(x.size(3)) * 0.3;
    return x + ramp;
  };
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, const char*>> cases = {
      {[](const Tensor& x) { return x.size(2) % 32 == 20 ? -x : x.abs(); }, "from aten::abs on"},
      {[](const Tensor& x) { return x.size(2) == 48 && x.size(3) == 72 ? -x : x.abs(); },
       "from aten::abs on"},
      {[](const Tensor& x) { return x * (x.size(2) == x.size(3) ? 2 : 3); }, "aten::mul is given a size"},
      {[](const Tensor& x) { return x * std::sqrt(x.size(2)); }, "aten::mul has an argument"},
      {[](const Tensor& x) { return std::get<0>(at::adaptive_max_pool2d(x, {3, 3})); },
       "aten::adaptive_max_pool2d"},
      {[&](const Tensor& x) { return with_kept_ramp(x, /*asks=*/false); }, "no ATen operator computed"}};
  for (const auto& [function, reason] : cases) {
    EXPECT_THAT(why_not_any_size(function),
                testing::AllOf(testing::HasSubstr(reason), testing::HasSubstr("without --dynamic")));
  }
  EXPECT_NO_THROW(
      graph_for_any_size([&](const Tensor& x) { return std::vector{with_kept_ramp(x, /*asks=*/true)}; }));
  EXPECT_THAT(why_not_any_size([](const Tensor& x) { return x.lgamma(); }),
              testing::EndsWith("aten::lgamma has no ONNX form here"));
}

}  // namespace
}  // namespace dtengine::test
