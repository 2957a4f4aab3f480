// The int8 pass over small graphs: what ONNX Runtime makes of them, and how near they stay to ATen's floats.
#include <ATen/CPUGeneratorImpl.h>
#include <torch/torch.h>

#include "engine/export/int8/calibration.h"
#include "engine/export/int8/search.h"
#include "engine/onnx/convert.h"
#include "tests/onnx/optimized_graph.h"
#include "tests/support/helpers.h"

namespace dtengine::test {
namespace {

using at::Tensor;
using testing::ElementsAre;

/// A function of images [N, 8, 12, 12], with its graph and its calibrated ranges.
class Quantized {
 public:
  explicit Quantized(std::function<Tensor(const Tensor&)> function, bool takes_one_sample = false)
      : function_(std::move(function)),
        index_(to_onnx::convert(
            [&](const Tensor& x) { return to_onnx::Outputs{{"output", function_(x)}}; },
            {.input_name = "images", .sample_sizes = {8, 12, 12}, .takes_one_sample = takes_one_sample})),
        layers_(int8::layers_of(index_)),
        inputs_(at::randn({32, 8, 12, 12}).split(1)),
        ranges_(int8::calibrate(index_, layers_, inputs_)) {}

  const std::vector<int8::Layer>& layers() const { return layers_; }
  std::vector<double> sensitivities() const { return int8::sensitivities(index_, layers_, ranges_, inputs_); }

  std::string file(std::optional<int> float_layer = {}) const {
    std::vector<int8::Layer> chosen = layers_;
    if (float_layer) chosen.erase(chosen.begin() + *float_layer);
    return to_onnx::model_file(int8::qdq_graph(index_, int8::place(index_, chosen), ranges_));
  }

  /// On an input that calibration has not seen.
  double error(const std::string& file) const {
    const Tensor input = at::randn({1, 8, 12, 12}, at::detail::createCPUGenerator(99));
    return relative_error(OnnxSession(file).run(input).at("output"), function_(input));
  }

  void expect_near_in_every_runtime(double tolerance, std::optional<int> float_layer = {}) const {
    const Tensor input = at::randn({3, 8, 12, 12});
    for (const auto& [runtime, outputs] : run_everywhere(file(float_layer), {input}))
      EXPECT_LT(relative_error(outputs.front().at("output"), function_(input)), tolerance) << runtime;
  }

 private:
  std::function<Tensor(const Tensor&)> function_;
  int8::GraphIndex index_;
  std::vector<int8::Layer> layers_;
  std::vector<Tensor> inputs_;
  int8::ValueRanges ranges_;
};

struct RandomConv {
  RandomConv(int64_t inputs, int64_t outputs, int64_t side, int64_t groups = 1)
      : weight(at::randn({outputs, inputs / groups, side, side}) / std::sqrt(side * side * inputs / groups)),
        bias(at::randn(outputs) / 4) {}

  Tensor operator()(const Tensor& x) const {
    return at::conv2d(x, weight, bias, 1, weight.size(2) / 2, 1, x.size(1) / weight.size(1));
  }

  Tensor weight;
  Tensor bias;
};

class Int8 : public testing::Test {
 protected:
  Int8() { torch::manual_seed(0); }
};

TEST_F(Int8, AConvolutionalNetworkStaysInIntegersFromEndToEnd) {
  const std::array convs = {RandomConv(8, 16, 3),  RandomConv(16, 16, 3), RandomConv(16, 16, 3, 16),
                            RandomConv(16, 16, 1), RandomConv(32, 16, 3), RandomConv(16, 5, 1)};
  const Quantized model([&](const Tensor& x) {
    const Tensor skip = convs[0](x).relu();
    const Tensor pooled = at::max_pool2d(skip, 2);
    const Tensor wide = at::silu(convs[2]((convs[1](pooled) + pooled).relu()));
    const Tensor gated = wide * convs[3](at::adaptive_avg_pool2d(wide, {1, 1})).sigmoid();
    return convs[5](at::relu6(convs[4](at::cat({at::upsample_nearest2d(gated, {12, 12}), skip}, 1))));
  });
  const OptimizedGraph kernels(model.file());
  EXPECT_EQ(kernels.count("QLinearConv"), 6);
  EXPECT_EQ(kernels.count("QuantizeLinear"), 1);
  EXPECT_EQ(kernels.count("DequantizeLinear"), 1);
  model.expect_near_in_every_runtime(0.05);
}

TEST_F(Int8, OnlyProductsWithWeightsAreQuantizedAlsoAtAFixedBatchSize) {
  const std::array weights = {at::randn({24, 8}) / 3, at::randn({6, 24}) / 5};
  const std::array biases = {at::randn(24), at::randn(6)};
  const auto network = [&](const Tensor& x) {
    const Tensor tokens = at::linear(x.flatten(2).transpose(1, 2), weights[0], biases[0]);
    const Tensor attended = at::matmul((at::matmul(tokens, tokens.transpose(1, 2)) / 20).softmax(2), tokens);
    return at::linear(at::gelu(attended).select(1, 0), weights[1], biases[1]);
  };
  for (const bool takes_one_sample : {false, true}) {
    const Quantized model(network, takes_one_sample);
    const OptimizedGraph kernels(model.file());
    EXPECT_EQ(model.layers().size(), 2);
    EXPECT_EQ(kernels.count("MatMulIntegerToFloat"), 1);
    EXPECT_EQ(kernels.count("QGemm"), 1);
    EXPECT_LT(model.error(model.file()), 0.03);
  }
}

/// With full 8-bit weights, this would be wrong by a third or more on a processor without VNNI.
TEST_F(Int8, TheLargestWeightsAndActivationsDoNotSaturate) {
  for (const int64_t groups : {1, 2, 8}) {
    for (const int64_t outputs : {8, 16}) {
      const Tensor weight = at::ones({outputs, 8 / groups, 3, 3});
      const Quantized model([&](const Tensor& x) {
        return at::conv2d((x + 2).clamp(0, 1), weight, {}, 1, at::IntArrayRef{0}, 1, groups);
      });
      EXPECT_EQ(OptimizedGraph(model.file()).count("QLinearConv"), 1);
      EXPECT_LT(model.error(model.file()), 0.01) << groups << " groups, " << outputs << " outputs";
    }
  }
}

TEST_F(Int8, AChannelWithNoWeightsKeepsItsBias) {
  const RandomConv conv(8, 4, 3);
  conv.weight[0].zero_();
  conv.weight[1].mul_(1e-9);
  conv.bias.slice(0, 0, 2).fill_(3);
  const Quantized model(conv);
  EXPECT_LT(model.error(model.file()), 0.02);
}

TEST_F(Int8, TheLayerThatIsRankedFirstIsTheOneToKeepInFloatAndStaysInFloat) {
  // Within the third layer, one input channel has huge weights, and is always zero.
  const std::array convs = {RandomConv(8, 8, 3), RandomConv(8, 8, 3), RandomConv(8, 8, 3),
                            RandomConv(8, 8, 1)};
  convs[1].weight[0].zero_();
  convs[1].bias[0].zero_();
  convs[2].weight.select(1, 0).fill_(30);
  const Quantized model([&](const Tensor& x) {
    return convs[3](convs[2](at::max_pool2d(convs[1](convs[0](x).relu()).relu(), 2)).relu());
  });
  const std::vector<double> errors = model.sensitivities();
  EXPECT_EQ(std::ranges::max_element(errors) - errors.begin(), 2);
  EXPECT_GT(model.error(model.file()), 0.2);
  EXPECT_LT(model.error(model.file(2)), 0.05);
  EXPECT_EQ(OptimizedGraph(model.file(2)).count("QLinearConv"), 3);
}

TEST_F(Int8, AFloatConvolutionHandsItsResultOnWithoutATranspose) {
  const std::array convs = {RandomConv(8, 16, 3), RandomConv(16, 16, 3), RandomConv(16, 5, 1)};
  const Quantized model([&](const Tensor& x) { return convs[2](convs[1](convs[0](x).relu()).relu()); });
  const OptimizedGraph kernels(model.file(0));
  EXPECT_EQ(kernels.count("QLinearConv"), 2);
  EXPECT_EQ(kernels.count("Transpose"), 1) << "only the output is transposed";
  model.expect_near_in_every_runtime(0.05, 0);
}

TEST_F(Int8, AConvolutionThatGivesOnlyItsShapeIsNoLayer) {
  to_onnx::Graph graph = to_onnx::convert(
      [conv = RandomConv(8, 4, 1)](const Tensor& x) { return to_onnx::Outputs{{"output", conv(x)}}; },
      {.input_name = "images", .sample_sizes = {8, 12, 12}});
  EXPECT_EQ(int8::layers_of(int8::GraphIndex(graph)).size(), 1);
  graph.nodes.push_back({.type = "Shape", .inputs = {"output"}, .outputs = {"shape"}});
  graph.outputs.front().name = "shape";
  EXPECT_EQ(int8::layers_of(int8::GraphIndex(graph)).size(), 0);
}

TEST_F(Int8, ARangeHasTheLeastSquaredErrorThatASearchFinds) {
  const Tensor values = (at::randn(200'000) * (at::randn(200'000) / 2).exp()).clamp_min(-9);
  int8::Histogram histogram;
  for (const Tensor& part : values.split(50'000)) histogram.add(part);
  histogram.add(at::tensor({INFINITY, NAN}));
  EXPECT_EQ(histogram.extremes().high, values.max().item<float>());
  const auto error = [&](double low, double high) {
    const double step = (high - low) / 255;
    return (((values.clamp(low, high) / step).round() * step) - values).square().mean().item<double>();
  };
  double least = INFINITY;
  for (int percent = 50; percent <= 100; ++percent)
    least = std::min(least, error(-9, histogram.extremes().high * percent / 100.0));
  const int8::ValueRange range = histogram.best_range();
  EXPECT_LT(range.high, histogram.extremes().high);
  EXPECT_LT(error(range.low, range.high), 1.03 * least);
}

TEST(Int8Search, TriesTheMostSensitiveLayersThatLeaveTwoThirdsOfTheWeightsInInt8) {
  const std::vector<int8::Layer> layers = {{.weights = 10}, {.weights = 100}, {.weights = 10},
                                           {.weights = 10}, {.weights = 10},  {.weights = 10}};
  EXPECT_THAT(
      int8::float_layers_to_try(layers, {1, 500, 100, 4, 3, 2}),
      ElementsAre(ElementsAre(2), ElementsAre(2, 3, 4), ElementsAre(2, 3, 4, 5), ElementsAre(2, 3, 4, 5, 0)));
  EXPECT_THAT(int8::float_layers_to_try({{.weights = 10}}, {1}), testing::IsEmpty());
}

TEST(Int8Search, PointsAreOfTheMonitoredScoreUnlessThatHasNoBounds) {
  const Score loss{.name = "loss", .highest = INFINITY, .higher_is_better = false};
  const std::vector<Score> scores = {loss, {.name = "top1"}, {.name = "small", .lowest = -1}};
  EXPECT_EQ(int8::deciding_score(scores, "small").name, "small");
  EXPECT_EQ(int8::deciding_score(scores, "loss").name, "top1");
  EXPECT_EQ(int8::deciding_score({loss}, {}).name, "loss");
  EXPECT_NEAR(int8::points_lost(scores[2], 0.5, 0.48), 2, 1e-9);
  EXPECT_NEAR(int8::points_lost(loss, 2, 2.1), 5, 1e-9);
}

}  // namespace
}  // namespace dtengine::test
