#include <ATen/record_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "tuned/chain_gate.h"
#include "tuned/chain_plan.h"

namespace dtengine::tuned {
namespace {

/// Lets a profile tell the layers of a chain apart.
void mark(at::RecordFunction& scope, const LayerPlan& layer) {
  if (scope.isActive() && !layer.label.empty()) scope.before(layer.label);
}

PixelSource own_input_of(const ChainPlan& plan, const ChainTensors& saved, size_t layer) {
  const at::Tensor& stored = saved.layers[layer].input;
  return stored.defined() ? PixelSource{.images = stored}
                          : deferred_output(plan.layers[layer - 1], saved.layers[layer - 1]);
}

bool follows_gate(const ChainPlan& plan, size_t layer) {
  return !plan.gate.empty() && layer + 1 == plan.layers.size();
}

/// All that the layer convolves.
PixelSource whole_input_of(const ChainPlan& plan, const ChainTensors& saved, size_t layer) {
  if (follows_gate(plan, layer))
    return scaled_by_image(own_input_of(plan, saved, layer), saved.gate_factors.const_data_ptr<float>());
  if (!plan.join || plan.join->layer != layer) return own_input_of(plan, saved, layer);
  std::vector<PixelSource> parts;
  parts.reserve(saved.joined_maps.size() + plan.join->earlier_layers.size() + 1);
  for (const at::Tensor& map : saved.joined_maps) parts.push_back({.images = map});
  for (const size_t earlier : plan.join->earlier_layers) parts.push_back(own_input_of(plan, saved, earlier));
  parts.push_back(own_input_of(plan, saved, layer));
  return PixelSource::joined(std::move(parts));
}

/// The gradients of each layer's own input and of the joined maps, as far as later layers have found them.
struct InputGradients {
  std::vector<at::Tensor> of_layers;
  std::vector<at::Tensor> of_maps;

  /// Where the layer leaves the gradient of its whole `input`.
  Destination destination_of(const ChainPlan& plan, size_t layer, const PixelSource& input) {
    const auto like = [](const PixelSource& source) {
      return new_images(source.images.sizes(), source.images);
    };
    if (!plan.join || plan.join->layer != layer) {
      const bool is_started = of_layers[layer].defined();
      if (!is_started) of_layers[layer] = like(input);
      return {.tensor = of_layers[layer], .adds = is_started};
    }
    Destination destination{.tensor = input.images};
    std::ranges::transform(input.parts, std::back_inserter(destination.parts), like);
    auto next = destination.parts.begin();
    for (at::Tensor& of_map : of_maps) of_map = *next++;
    for (const size_t earlier : plan.join->earlier_layers) of_layers[earlier] = *next++;
    of_layers[layer] = *next;
    return destination;
  }
};

/// The gate's layers are a chain of their own.
void gate_forward(ChainPlan& plan, std::span<const Layer> layers, ChainTensors& saved) {
  ChainPlan own{.layers = std::move(plan.gate)};
  ChainTensors tensors;
  const at::Tensor logits = chain_forward(
      own, layers, channel_means(own_input_of(plan, saved, plan.layers.size() - 1)), {}, tensors);
  plan.gate = std::move(own.layers);
  saved.gate = std::move(tensors.layers);
  saved.gate_factors = plan.has_hard_gate ? at::hardsigmoid(logits) : logits.sigmoid();
}

/// Takes `dx`, which the last layer has filled, through the gate. Gives the gradients of the gate's layers.
std::vector<at::Tensor> gate_backward(const ChainPlan& plan, const ChainTensors& saved,
                                      const at::Tensor& of_factors, const Destination& dx) {
  const at::Tensor& factors = saved.gate_factors;
  const at::Tensor of_logits = plan.has_hard_gate ? at::hardtanh_backward(of_factors / 6, factors, 0, 1)
                                                  : at::sigmoid_backward(of_factors, factors);
  const std::vector<at::Tensor> all =
      chain_backward({.layers = plan.gate}, {.layers = saved.gate}, of_logits, /*owns_dy=*/true);
  pass_through_gate(dx.tensor, factors, all[0], dx.finish);
  return {all.begin() + 2, all.end()};
}

void pack_layers(std::span<const LayerTensors> layers, std::vector<at::Tensor>& all) {
  for (const LayerTensors& layer : layers) {
    all.insert(all.end(), {layer.input, layer.output});
    for (size_t i = 0; i < layer.weights.size(); ++i)
      all.insert(all.end(), {layer.weights[i], layer.convolved[i]});
  }
}

std::vector<LayerTensors> unpack_layers(std::span<const LayerPlan> plans,
                                        std::vector<at::Tensor>::const_iterator& next) {
  std::vector<LayerTensors> layers;
  for (const LayerPlan& layer : plans) {
    LayerTensors& tensors = layers.emplace_back(LayerTensors{.input = *next++, .output = *next++});
    for (size_t i = 0; i < layer.branches.size(); ++i) {
      tensors.weights.push_back(*next++);
      tensors.convolved.push_back(*next++);
    }
  }
  return layers;
}

/// In the order that `chain_backward` gives them.
std::vector<at::Tensor> list_gradients(std::span<const BranchGradients> of_branches,
                                       const std::array<at::Tensor, 2>& of_affine) {
  std::vector<at::Tensor> all;
  for (const auto& [weight, factors, scale, bias] : of_branches)
    all.insert(all.end(), {weight, factors.down, factors.up, scale, bias});
  all.insert(all.end(), of_affine.begin(), of_affine.end());
  return all;
}

/// The second pass of one layer, and of any gate before it. Gives the gradients of their parameters.
std::vector<at::Tensor> link_backward(const ChainPlan& plan, const ChainTensors& saved, size_t layer,
                                      const PixelSource& input, const ActivationGradient& first_pass,
                                      const Destination& dx) {
  const auto backward_into = [&](const Destination& destination) {
    const bool is_last_use = !torch::autograd::get_current_graph_task_keep_graph();
    return list_gradients(
        layer_backward(plan.layers[layer], saved.layers[layer], input, first_pass, destination, is_last_use),
        first_pass.affine_gradients());
  };
  if (!follows_gate(plan, layer)) return backward_into(dx);
  ImageSums of_factors(own_input_of(plan, saved, layer), dx.tensor);
  std::vector<at::Tensor> all =
      backward_into({.tensor = dx.tensor, .finish = std::bind_front(&ImageSums::add, &of_factors)});
  std::ranges::copy(gate_backward(plan, saved, of_factors.totals(), dx), std::back_inserter(all));
  return all;
}

}  // namespace

std::vector<at::Tensor> ChainTensors::packed() const {
  std::vector<at::Tensor> all = joined_maps;
  pack_layers(layers, all);
  pack_layers(gate, all);
  all.push_back(gate_factors);
  return all;
}

ChainTensors ChainTensors::unpacked(const ChainPlan& plan, const std::vector<at::Tensor>& packed) {
  auto next = packed.begin() + static_cast<ptrdiff_t>(plan.join ? plan.join->maps : 0);
  return {.joined_maps = {packed.begin(), next},
          .layers = unpack_layers(plan.layers, next),
          .gate = unpack_layers(plan.gate, next),
          .gate_factors = packed.back()};
}

at::Tensor chain_forward(ChainPlan& plan, std::span<const Layer> layers, const at::Tensor& input,
                         const at::Tensor& residual, ChainTensors& saved, std::span<const Layer> gate) {
  at::Tensor stored = input;
  for (size_t i = 0; i < layers.size(); ++i) {
    LayerPlan& layer = plan.layers[i];
    at::RecordFunction scope(at::RecordScope::USER_SCOPE);
    mark(scope, layer);
    LayerTensors& tensors = saved.layers.emplace_back(LayerTensors{.input = stored});
    if (follows_gate(plan, i)) gate_forward(plan, gate, saved);
    stored = layer_forward(layer, layers[i].branches, whole_input_of(plan, saved, i),
                           layer.has_residual ? residual : at::Tensor(), tensors);
  }
  return stored;
}

std::vector<at::Tensor> chain_backward(const ChainPlan& plan, const ChainTensors& saved, const at::Tensor& dy,
                                       bool owns_dy) {
  const size_t count = plan.layers.size();
  auto first_pass =
      std::make_unique<ActivationGradient>(plan.layers.back(), saved.layers.back(), dy, owns_dy);
  const at::Tensor of_residual = first_pass->g();
  InputGradients of_inputs{.of_layers = std::vector<at::Tensor>(count),
                           .of_maps = std::vector<at::Tensor>(saved.joined_maps.size())};
  std::vector<std::vector<at::Tensor>> of_parameters(count);
  for (size_t i = count; i-- > 0 && first_pass;) {
    const LayerPlan& layer = plan.layers[i];
    at::RecordFunction scope(at::RecordScope::USER_SCOPE);
    mark(scope, layer);
    if (const Finish pass = i + 1 == count ? first_pass->pass() : nullptr)
      pixel_blocks(dy).for_each_block(pass);

    const PixelSource input = whole_input_of(plan, saved, i);
    if (i == 0 && plan.residual_is_input && layer.needs_input_gradient)
      of_inputs.of_layers[0] = owns_dy || !of_residual.is_same(dy) ? of_residual : of_residual.clone();
    Destination dx = layer.needs_input_gradient ? of_inputs.destination_of(plan, i, input) : Destination();
    std::unique_ptr<ActivationGradient> before;
    if (i > 0 && plan.layers[i - 1].is_trained) {
      before =
          std::make_unique<ActivationGradient>(plan.layers[i - 1], saved.layers[i - 1],
                                               std::move(of_inputs.of_layers[i]), /*may_overwrite_dy=*/true);
      dx.finish = before->pass();
    }
    of_parameters[i] = link_backward(plan, saved, i, input, *first_pass, dx);
    first_pass = std::move(before);
  }

  std::vector<at::Tensor> all = {of_inputs.of_layers[0], of_residual};
  std::ranges::copy(of_inputs.of_maps, std::back_inserter(all));
  for (size_t i = 0; i < count; ++i) {
    if (of_parameters[i].empty())
      of_parameters[i] = list_gradients(std::vector<BranchGradients>(plan.layers[i].branches.size()), {});
    std::ranges::copy(of_parameters[i], std::back_inserter(all));
  }
  return all;
}

}  // namespace dtengine::tuned
