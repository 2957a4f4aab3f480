#include "dtengine/layers/channels.h"

#include <torch/torch.h>

#include "dtengine/error.h"
#include "dtengine/layers/channel_gate.h"
#include "dtengine/layers/functional.h"
#include "engine/device/autocast.h"
#include "tests/support/tensors.h"

namespace dtengine::test {
namespace {

using Tensors = std::vector<at::Tensor>;
using Operation = std::function<at::Tensor(const Tensors& inputs)>;

/// The output and the inputs' gradients. Maps get the type, and other inputs are at least float32.
Tensors output_and_gradients(const Operation& operation, const Tensors& given, at::ScalarType type) {
  Tensors inputs;
  inputs.reserve(given.size());
  for (const at::Tensor& input : given) {
    const at::ScalarType own = input.dim() == 4 ? type : at::promote_types(type, at::kFloat);
    inputs.push_back(input.to(own, /*non_blocking=*/false, /*copy=*/true).requires_grad_());
  }
  const at::Tensor y = operation(inputs);
  torch::manual_seed(0);
  const at::Tensor upstream =
      at::randn(y.sizes(), at::kBFloat16).to(y.dtype(), false, true, at::MemoryFormat::ChannelsLast);
  const at::Tensor untouched = upstream.clone();
  // The first gradient is the caller's, and the second may be overwritten.
  y.backward(upstream, /*retain_graph=*/true);
  (y * upstream).sum().backward();
  EXPECT_TRUE(at::equal(upstream, untouched));
  Tensors results = {y};
  for (const at::Tensor& input : inputs) results.push_back(input.grad());
  return results;
}

/// Holds `ours` to `plain` in float64: in float32 on every instruction set and any number of threads, in
/// bfloat16, and on ATen's path.
void check_operation(const Operation& ours, const Operation& plain, const Tensors& inputs,
                     double bfloat16_limit = 1e-2) {
  const Tensors exact = output_and_gradients(plain, inputs, at::kDouble);
  const auto check = [&](at::ScalarType type, double limit) {
    Tensors results = output_and_gradients(ours, inputs, type);
    for (size_t i = 0; i < exact.size(); ++i)
      EXPECT_LE(relative_error(results[i], exact[i]), limit) << type << ", result " << i;
    return results;
  };
  check(at::kDouble, 1e-12);
  for_each_instruction_set([&] {
    check(at::kBFloat16, bfloat16_limit);
    at::set_num_threads(3);
    const Tensors shared = check(at::kFloat, 1e-5);
    at::set_num_threads(1);
    const Tensors alone = output_and_gradients(ours, inputs, at::kFloat);
    for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(at::equal(alone[i], shared[i])) << "result " << i;
  });
}

/// With values that bfloat16 holds exactly.
Tensors random_maps(const std::vector<int64_t>& widths, int64_t images = 3) {
  Tensors maps;
  maps.reserve(widths.size());
  for (const int64_t width : widths)
    maps.push_back(at::randn({images, 19, 23, width}, at::kBFloat16).to(at::kFloat).permute({0, 3, 1, 2}));
  return maps;
}

TEST(ShuffleChannels, AgreesWithATensShuffle) {
  using Case = std::tuple<std::vector<int64_t>, int64_t, int64_t>;
  torch::manual_seed(0);
  for (const auto& [widths, groups, pieces] :
       {Case{{58, 58}, 2, 2}, {{5, 5}, 2, 1}, {{60}, 20, 1}, {{7, 1, 28}, 3, 4}, {{34}, 1, 2}}) {
    SCOPED_TRACE(concat(widths.front(), " channels in ", groups, " groups"));
    check_operation(
        [groups, pieces](const Tensors& maps) {
          const Tensors cut = shuffle_channels(maps, groups, pieces);
          EXPECT_EQ(std::ssize(cut), pieces);
          return at::cat(cut);
        },
        [groups, pieces](const Tensors& maps) {
          return at::cat(at::channel_shuffle(at::cat(maps, 1), groups).chunk(pieces, 1));
        },
        random_maps(widths), /*bfloat16_limit=*/0);
  }
  check_operation([](const Tensors& maps) { return join_channels(maps); },
                  [](const Tensors& maps) { return at::cat(maps, 1); }, random_maps({12, 3, 41}),
                  /*bfloat16_limit=*/0);
}

TEST(GatedSum, AgreesWithFloat64) {
  using Case = std::tuple<std::vector<int64_t>, int64_t, bool>;
  torch::manual_seed(0);
  for (const auto& [widths, width, has_residual] : {Case{{72}, 72, false},
                                                    {{37}, 37, true},
                                                    {{66}, 22, false},
                                                    {{19, 19}, 19, false},
                                                    {{5, 10}, 5, true}}) {
    SCOPED_TRACE(concat(widths.front(), " channels in splits of ", width));
    // The maps, the gate's matrix, and any residual.
    Tensors inputs = random_maps(widths);
    inputs.push_back(at::randn({std::reduce(widths.begin(), widths.end()), width}));
    if (has_residual) inputs.push_back(random_maps({width}).front());
    const size_t count = widths.size();
    const Activation activation = width == 5                   ? Activation::kSilu
                                  : width == 37 || width == 22 ? Activation::kRelu
                                                               : Activation::kNone;
    const auto gate = [count](const Tensors& all, const at::Tensor& means) {
      const at::Tensor& matrix = all[count];
      return at::linear(means.flatten(1).to(matrix.dtype()), matrix).sigmoid().unsqueeze(2).unsqueeze(3);
    };
    check_operation(
        [&, width, has_residual](const Tensors& all) {
          return gated_sum(at::TensorList(all).slice(0, count), width, std::bind_front(gate, all),
                           {has_residual ? all.back() : at::Tensor(), activation});
        },
        [&, width, has_residual](const Tensors& all) {
          const at::Tensor splits = at::cat(at::TensorList(all).slice(0, count), 1).unflatten(1, {-1, width});
          const at::Tensor weights = gate(all, splits.sum(1).mean({2, 3}, /*keepdim=*/true));
          const at::Tensor sum = (splits * weights.unflatten(1, {-1, width})).sum(1);
          return Epilogue{has_residual ? all.back() : at::Tensor(), activation}.apply(sum);
        },
        inputs, /*bfloat16_limit=*/activation == Activation::kRelu ? 5e-2 : 1e-2);
  }
}

TEST(Channels, RefuseMapsAndNumbersThatDoNotFit) {
  const Tensors maps = random_maps({4, 6});
  EXPECT_THROW(join_channels({maps[0], maps[1].narrow(2, 0, 5)}), Error);
  EXPECT_THROW(join_channels({}), Error);
  EXPECT_THROW(shuffle_channels(maps, 3), Error);
  EXPECT_THROW(shuffle_channels(maps, 2, 4), Error);
  EXPECT_THROW(gated_sum(maps, 4, std::identity()), Error);
  EXPECT_THROW(gated_sum(maps, 2, std::identity()), Error);
}

TEST(AveragePool, AgreesWithFloat64) {
  torch::manual_seed(0);
  for (const auto& [channels, kernel, stride, padding] :
       {std::tuple<int64_t, Extent, Extent, Extent>(37, 3, 2, 1),
        {1, 2, 2, 0},
        {16, {5, 1}, {1, 3}, {2, 0}}}) {
    check_operation(
        [kernel, stride, padding](const Tensors& x) { return average_pool(x[0], kernel, stride, padding); },
        [kernel, stride, padding](const Tensors& x) {
          return at::avg_pool2d(x[0], *kernel, *stride, *padding);
        },
        random_maps({channels}));
  }
  EXPECT_THROW(average_pool(random_maps({2}).front(), 20, 1, 0), c10::Error);
  EXPECT_THROW(average_pool(random_maps({2}).front(), 3, 1, 2), c10::Error);
}

TEST(GroupNorm, AgreesWithFloat64WithAnyEpilogue) {
  using Case = std::tuple<int64_t, int64_t, int64_t, Activation, bool>;
  torch::manual_seed(0);
  for (const auto& [images, channels, groups, activation, has_residual] :
       {Case{3, 21, 7, Activation::kRelu, false},
        {1, 200, 1, Activation::kNone, false},
        {2, 10, 10, Activation::kSilu, false},
        {3, 36, 4, Activation::kRelu, true},
        {2, 6, 2, Activation::kNone, true},
        {2, 6, 3, Activation::kGelu, true}}) {
    SCOPED_TRACE(concat(channels, " channels in ", groups, " groups"));
    Tensors inputs = {random_maps({channels}, images).front(), at::randn({channels}), at::randn({channels})};
    inputs[1][0] = 0;  // As with zero_init_residual.
    if (has_residual) inputs.push_back(random_maps({channels}, images).front());
    const auto epilogue = [activation](const Tensors& all) {
      return Epilogue{all.size() > 3 ? all[3] : at::Tensor(), activation};
    };
    check_operation(
        [&, channels, groups](const Tensors& all) {
          GroupNorm norm(channels, groups, 1e-5);
          norm.weight = all[1];
          norm.bias = all[2];
          return norm.forward(all[0], epilogue(all));
        },
        [&, groups](const Tensors& all) {
          return epilogue(all).apply(at::group_norm(all[0].contiguous(), groups, all[1], all[2], 1e-5));
        },
        inputs, /*bfloat16_limit=*/3e-2);
  }
}

/// Narrow and wide groups in a chain that adds its input, and then a join that a depthwise layer reads.
TEST(GroupedConv, AgreesWithFloat64InChainsAndInBfloat16) {
  const auto results_in = [](at::ScalarType type) {
    torch::manual_seed(0);
    torch::nn::Module owner;
    const auto layer = [&](const std::string& name, const ConvShape& shape) {
      return ConvLayer::create(owner, {name, name + "_bn"}, shape, Activation::kSilu);
    };
    const std::array grouped = {layer("a", {.in_channels = 72, .out_channels = 80, .groups = 2}),
                                layer("b", {.in_channels = 80, .out_channels = 80, .groups = 20}),
                                layer("c", {.in_channels = 80, .out_channels = 72, .groups = 2})};
    const std::array joined = {
        layer("d", {.in_channels = 72, .out_channels = 18, .kernel = 1, .groups = 3}),
        layer("e", {.in_channels = 18, .out_channels = 18, .groups = 18}),
        layer("f", {.in_channels = 36, .out_channels = 36, .stride = 2, .groups = 36})};
    const at::ScalarType stored = at::promote_types(type, at::kFloat);
    owner.to(stored);
    Tensors trained = {random_maps({72}).front().to(stored).requires_grad_()};
    const at::Tensor y = [&] {
      const Autocast autocast(at::kCPU, type == at::kBFloat16 ? std::optional(type) : std::nullopt);
      const at::Tensor x = trained.front().to(type);
      return ConvLayer::joined_chain(joined, ConvLayer::chain(grouped, x, x),
                                     {.layer = 2, .earlier_layers = {1}});
    }();
    for (const auto& [name, each] : conv_layers(owner)) trained.push_back(each->conv()->weight);
    Tensors results = torch::autograd::grad({y}, trained, {at::randn(y.sizes()).to(y.dtype())});
    results.push_back(y);
    return results;
  };
  const Tensors exact = results_in(at::kDouble);
  for (const auto& [type, limit] : {std::pair(at::kFloat, 2e-5), {at::kBFloat16, 3e-2}}) {
    const Tensors ours = results_in(type);
    for (size_t i = 0; i < exact.size(); ++i)
      EXPECT_LT(relative_error(ours[i], exact[i]), limit) << type << ", result " << i;
  }
}

/// An inverted bottleneck with a gate: its output, and the gradients of its input and of its trained kernels.
Tensors results_of_gated_chain(int seed, at::ScalarType type) {
  torch::manual_seed(seed);
  torch::nn::Module owner;
  const dtengine::NormOptions norm{.kind = seed % 3 == 1 ? "frozen" : "batch"};
  const int64_t width = seed % 2 == 0 ? 43 : 160;
  const std::array chain = {
      ConvLayer::create(owner, {"a", "a_bn"}, {10, width, 1}, Activation::kSilu, norm),
      ConvLayer::create(owner, {"b", "b_bn"}, {.in_channels = width, .out_channels = width, .groups = width},
                        seed % 3 == 1 ? Activation::kNone : Activation::kSilu, norm),
      ConvLayer::create(owner, {"c", "c_bn"}, {width, 10, 1}, Activation::kNone, norm)};
  const ChannelGate gate{
      .layers = {ConvLayer::create(owner, {"d"},
                                   {.in_channels = width, .out_channels = 6, .kernel = 1, .bias = true},
                                   Activation::kSilu),
                 ConvLayer::create(owner, {"e"},
                                   {.in_channels = 6, .out_channels = width, .kernel = 1, .bias = true})},
      .is_hard = seed % 2 == 1};
  randomize_norms(owner);
  // Far enough apart for some factors to be 0 or 1.
  gate.layers[1]->conv()->bias.detach().copy_((at::arange(width) % 3 - 1) * 9);
  if (seed == 2) gate.layers[0]->conv()->weight.set_requires_grad(false);
  const bool starts_at_gate = seed == 4;
  for (const auto& layer : std::span(chain).first(2))
    layer->conv()->weight.set_requires_grad(!starts_at_gate);
  const at::ScalarType stored = at::promote_types(type, at::kFloat);
  owner.to(stored);
  Tensors trained = {random_maps({10}, 5).front().to(stored).requires_grad_(!starts_at_gate)};
  const at::Tensor y = [&] {
    const Autocast autocast(at::kCPU, type == at::kBFloat16 ? std::optional(type) : std::nullopt);
    const at::Tensor x = trained.front().to(type);
    return gate.before_last_of(chain, x, seed == 3 ? at::Tensor() : x);
  }();
  if (type == at::kFloat && !starts_at_gate) {
    EXPECT_EQ(y.grad_fn()->num_outputs(), 1 + owner.parameters().size()) << "it is not one node";
  }
  for (const auto& [name, each] : conv_layers(owner)) trained.push_back(each->conv()->weight);
  trained.push_back(gate.layers[1]->conv()->bias);
  std::erase_if(trained, [](const at::Tensor& tensor) { return !tensor.requires_grad(); });
  Tensors results = torch::autograd::grad({y}, trained, {at::randn(y.sizes()).to(y.dtype())});
  results.push_back(y);
  return results;
}

TEST(GatedChain, TrainsAsInFloat64OnAnyNumberOfThreads) {
  for (int seed = 0; seed < 5; ++seed) {
    const Tensors exact = results_of_gated_chain(seed, at::kDouble);
    for_each_instruction_set([&] {
      at::set_num_threads(3);
      const Tensors shared = results_of_gated_chain(seed, at::kFloat);
      at::set_num_threads(1);
      const Tensors ours = results_of_gated_chain(seed, at::kFloat);
      const Tensors narrow = results_of_gated_chain(seed, at::kBFloat16);
      for (size_t i = 0; i < exact.size(); ++i) {
        EXPECT_LT(relative_error(ours.at(i), exact[i]), 5e-5) << seed << ", result " << i;
        EXPECT_LT(relative_error(narrow.at(i), exact[i]), 5e-2) << seed << ", result " << i;
        EXPECT_TRUE(at::equal(ours[i], shared[i])) << seed << ", result " << i;
      }
    });
  }
}

}  // namespace
}  // namespace dtengine::test
