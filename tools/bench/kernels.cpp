// Times each tuned kernel beside ATen's on shapes from real networks: kernel_bench [PART OF A NAME
// [PRECISION]].
#include <spdlog/fmt/fmt.h>
#include <torch/torch.h>

#include "dtengine/layers/functional.h"
#include "dtengine/layers/norm.h"
#include "dtengine/tuning.h"
#include "engine/device/autocast.h"
#include "engine/util/stopwatch.h"
#include "tools/bench/benchmark.h"

namespace dtengine {
namespace {

struct Case {
  std::string name;
  std::array<int64_t, 4> input;
  std::function<at::Tensor(const at::Tensor&)> layer;
  std::vector<at::Tensor> parameters;
  int64_t terms = 0;  ///< In the sum behind each output.
};

Case convolution(const char* kind, int64_t batch, int64_t side, const ConvShape& shape) {
  const auto conv = std::make_shared<Conv>(shape);
  conv->weight.set_data(conv->weight.clone(at::MemoryFormat::ChannelsLast));
  return {.name = fmt::format("{} {}x{}x{} {}>{} k{} s{}", kind, batch, side, side, shape.in_channels,
                              shape.out_channels, shape.kernel->at(0), shape.stride->at(0)),
          .input = {batch, shape.in_channels, side, side},
          .layer = [conv](const at::Tensor& x) { return conv->forward(x); },
          .parameters = {conv->weight},
          .terms = conv->weight[0].numel()};
}

std::vector<Case> all_cases() {
  using Row = std::array<int64_t, 4>;
  std::vector<Case> cases;
  for (const auto& [batch, side, ins, outs] : {Row{128, 32, 16, 16},
                                               {128, 16, 32, 32},
                                               {32, 56, 64, 64},
                                               {32, 28, 128, 128},
                                               {32, 14, 192, 192},
                                               {32, 14, 256, 256},
                                               {32, 7, 512, 512},
                                               {8, 38, 256, 256},
                                               {8, 38, 1024, 324},
                                               {2, 128, 256, 256}})
    cases.push_back(convolution("winograd", batch, side, {ins, outs}));
  for (const auto& [batch, side, ins, outs] : {Row{32, 112, 16, 96},
                                               {32, 56, 144, 24},
                                               {32, 14, 64, 384},
                                               {16, 56, 64, 256},
                                               {16, 56, 256, 64},
                                               {16, 28, 512, 128},
                                               {16, 14, 256, 1024},
                                               {16, 7, 2048, 512}})
    cases.push_back(convolution("pointwise", batch, side, {ins, outs, 1}));
  for (const auto& [batch, side, ins, outs] : {Row{128, 32, 16, 32}, {32, 56, 64, 128}, {32, 14, 256, 512}})
    cases.push_back(convolution("strided", batch, side, {ins, outs, 3, 2}));
  cases.push_back(convolution("stem", 32, 224, {3, 64, 7, 2}));
  cases.push_back(convolution("stem", 32, 224, {3, 32, 3, 2}));
  for (const auto& [batch, side, width, stride] :
       {Row{32, 112, 32, 1}, {32, 112, 96, 2}, {32, 56, 144, 1}, {32, 14, 384, 1}})
    cases.push_back(convolution("depthwise", batch, side, {width, width, 3, stride, {}, 1, width}));
  for (const auto& [batch, side, width, kernel] : {Row{32, 28, 58, 3},
                                                   {32, 56, 36, 3},
                                                   {32, 14, 240, 5},
                                                   {32, 7, 960, 3},
                                                   {16, 56, 96, 7},
                                                   {16, 14, 384, 7}})
    cases.push_back(convolution("depthwise", batch, side, {width, width, kernel, 1, {}, 1, width}));
  for (const auto& [side, width, groups, stride] : {Row{56, 128, 32, 1},
                                                    {56, 256, 32, 2},
                                                    {28, 256, 32, 1},
                                                    {14, 512, 32, 1},
                                                    {7, 1024, 32, 1},
                                                    {14, 1024, 32, 1},
                                                    {28, 256, 2, 1}})
    cases.push_back(convolution("grouped", 8, side, {width, width, 3, stride, {}, 1, groups}));
  const auto norm = std::make_shared<BatchNorm>(64);
  cases.push_back(
      {"norm and ReLU 32x56x56 64",
       {32, 64, 56, 56},
       [norm](const at::Tensor& x) { return norm->forward(x, {.activation = Activation::kRelu}); },
       norm->parameters()});
  cases.push_back({"max pool 32x112x112 64", {32, 64, 112, 112}, [](const at::Tensor& x) {
                     return max_pool(x, 3, 2, 1);
                   }});
  return cases;
}

void time_case(const Case& test, const Device& device) {
  std::vector<at::Tensor> trained = test.parameters;
  const at::Tensor x =
      at::randn(test.input, device.compute_type()).contiguous(at::MemoryFormat::ChannelsLast);
  // A stem's input is the image, which needs no gradient.
  if (x.size(1) > 3) trained.push_back(x.requires_grad_());
  const auto forward = [&] {
    const Autocast autocast(device);
    return test.layer(x);
  };
  const at::Tensor upstream = forward().detach();
  std::array<std::vector<double>, 4> seconds;  // Forward and backward, ours and then ATen's.
  for (int round = 0; round < 7; ++round) {
    for (size_t side = 0; side < 2; ++side) {
      enable_tuned_kernels(side == 0);
      const Stopwatch watch;
      const at::Tensor y = forward();
      seconds[2 * side].push_back(watch.seconds());
      torch::autograd::grad({y}, trained, {upstream});
      seconds[(2 * side) + 1].push_back(watch.seconds() - seconds[2 * side].back());
    }
  }
  std::array<double, 4> ms{};
  for (size_t i = 0; i < ms.size(); ++i) ms[i] = 1000 * percentile(seconds[i], 0.5);
  const auto operations = static_cast<double>(2 * test.terms * upstream.numel() * (1 + std::ssize(trained)));
  fmt::print("{:<40}{:>8.2f}{:>9.2f}{:>8.0f}{:>10.2f}{:>9.2f}{:>7.2f}\n", test.name, ms[0], ms[1],
             operations / (ms[0] + ms[1]) / 1e6, ms[2], ms[3], (ms[2] + ms[3]) / (ms[0] + ms[1]));
}

}  // namespace
}  // namespace dtengine

int main(int argc, char** argv) try {
  const dtengine::Device device({.device = "cpu", .precision = argc > 2 ? argv[2] : "fp32"});
  fmt::print("{}\nMedians in ms. GFLOP/s counts a direct convolution's operations.\n", device.description());
  fmt::print("{:<40}{:>8}{:>9}{:>8}{:>10}{:>9}{:>7}\n", "", "forward", "backward", "GFLOP/s", "ATen's", "",
             "ratio");
  for (const dtengine::Case& test : dtengine::all_cases()) {
    if (argc < 2 || test.name.find(argv[1]) != std::string::npos) dtengine::time_case(test, device);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
