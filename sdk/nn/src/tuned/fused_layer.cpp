// Whether the fused layer applies, and its place in autograd's graph.
#include "tuned/fused_layer.h"

#include <torch/csrc/autograd/custom_function.h>

#include "gpu/layers.h"
#include "layers/tensor_traits.h"
#include "tuned/chain_plan.h"
#include "tuned/inverted_bottleneck.h"
#include "tuned/low_rank.h"
#include "tuned/pointwise_inference.h"

namespace dtengine::tuned {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_trained(const at::Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.defined() && tensor.requires_grad();
}

/// In the order of BranchGradients. Those that the branch lacks are undefined.
std::array<at::Tensor, 5> parameters_of(const Branch& branch) {
  if (branch.norm == nullptr) return {branch.weight, branch.down, branch.up, {}, branch.bias};
  return {branch.weight, branch.down, branch.up, branch.norm->weight, branch.norm->bias};
}

std::array<at::Tensor, 2> affine_parameters_of(const Layer& layer) {
  if (layer.affine == nullptr) return {};
  return {layer.affine->scale, layer.affine->bias};
}

std::optional<BranchPlan> plan_branch(const Branch& branch, at::IntArrayRef input_sizes,
                                      at::ScalarType type) {
  const auto [weight, down, up, scale, bias] = parameters_of(branch);
  for (const at::Tensor& parameter : {weight, scale, bias}) {
    if (parameter.defined() && !is_cpu_float(parameter)) return std::nullopt;
  }
  BranchPlan plan{.trains_weight = is_trained(weight),
                  .trains_function = is_trained(scale) || is_trained(bias)};
  if (branch.shape == nullptr) return plan;
  if (!weight.defined()) return std::nullopt;
  if (down.defined()) plan.factors = {.down = down.detach(), .up = up.detach()};
  plan.shape = *branch.shape;
  plan.algorithm = choose_algorithm(plan.shape, input_sizes, type, at::GradMode::is_enabled());
  const std::array<int64_t, 4> kernel = {plan.shape.out_channels, plan.shape.in_channels / plan.shape.groups,
                                         plan.shape.kernel->at(0), plan.shape.kernel->at(1)};
  const bool has_two_biases = branch.norm != nullptr && branch.bias.defined();
  if (plan.algorithm == nullptr || weight.sizes() != at::IntArrayRef(kernel) || has_two_biases)
    return std::nullopt;
  return plan;
}

/// If every part suits the tuned kernels, and they agree on the output's sizes.
std::optional<LayerPlan> plan_layer(const Layer& layer, at::IntArrayRef input_sizes, at::ScalarType type) {
  LayerPlan plan{.activation = layer.activation, .label = std::string(layer.label)};
  for (const Branch& branch : layer.branches) {
    const std::optional<BranchPlan> own = plan_branch(branch, input_sizes, type);
    if (!own || (branch.shape == nullptr && !plan.branches.empty())) return std::nullopt;
    const std::vector<int64_t> sizes = branch.shape != nullptr
                                           ? at::IntArrayRef(output_sizes(*branch.shape, input_sizes)).vec()
                                           : input_sizes.vec();
    if (plan.output_sizes.empty()) plan.output_sizes = sizes;
    const at::Tensor bias = parameters_of(branch).back();
    if (sizes != plan.output_sizes || (bias.defined() && bias.numel() != sizes[1])) return std::nullopt;
    plan.branches.push_back(*own);
    plan.is_trained = plan.is_trained || own->trains_weight || own->trains_function || own->factors;
  }
  if (layer.affine == nullptr) return plan;
  const auto [scale, bias] = affine_parameters_of(layer);
  if (layer.activation != Activation::kRelu || layer.branches.size() > 1 || !is_cpu_float(scale) ||
      !is_cpu_float(bias))
    return std::nullopt;
  plan.affine = AffinePlan{.scale = *scale.const_data_ptr<float>(), .bias = *bias.const_data_ptr<float>()};
  plan.is_trained = plan.is_trained || is_trained(scale) || is_trained(bias);
  return plan;
}

struct ChainNode : torch::CustomClassHolder {
  ChainPlan plan;
  std::vector<bool> is_an_input;  ///< Of each gradient that `chain_backward` gives.
};

struct Call {
  c10::intrusive_ptr<ChainNode> node = c10::make_intrusive<ChainNode>();
  std::span<const Layer> layers;
  std::span<const Layer> gate;
  at::Tensor input;
  at::Tensor residual;
  std::vector<at::Tensor> joined_maps;
};

struct FusedLayer : torch::autograd::Function<FusedLayer> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/, const Call* call) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
    ChainTensors saved{.joined_maps = call->joined_maps};
    at::Tensor output =
        chain_forward(call->node->plan, call->layers, call->input, call->residual, saved, call->gate);
    context->save_for_backward(saved.packed());
    context->saved_data["node"] = at::IValue::make_capsule(call->node);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const auto node = c10::static_intrusive_pointer_cast<ChainNode>(context->saved_data["node"].toCapsule());
    const at::Tensor& given = output_gradients[0];
    const bool may_overwrite = is_unshared(given);
    const at::Tensor dy = channels_last(given);
    const variable_list all =
        chain_backward(node->plan, ChainTensors::unpacked(node->plan, context->get_saved_variables()), dy,
                       may_overwrite || !dy.is_same(given));
    variable_list of_inputs;
    for (size_t i = 0; i < all.size(); ++i) {
      if (node->is_an_input[i]) of_inputs.push_back(all[i]);
    }
    of_inputs.emplace_back();  // For the call.
    return of_inputs;
  }
};

at::Tensor apply_call(const Call& call) {
  variable_list inputs;
  const auto offer = [&](const at::Tensor& tensor) {
    call.node->is_an_input.push_back(tensor.defined());
    if (tensor.defined()) inputs.push_back(tensor);
  };
  offer(call.input);
  offer(call.node->plan.residual_is_input ? at::Tensor() : call.residual);
  std::ranges::for_each(call.joined_maps, offer);
  const auto offer_parameters = [&](const Layer& layer) {
    for (const Branch& branch : layer.branches) std::ranges::for_each(parameters_of(branch), offer);
    std::ranges::for_each(affine_parameters_of(layer), offer);
  };
  std::ranges::for_each(call.layers, offer_parameters);
  std::ranges::for_each(call.gate, offer_parameters);
  return FusedLayer::apply(at::TensorList(inputs), &call);
}

at::Tensor infer_pointwise_chain(const Call& call) {
  const std::vector<LayerPlan>& plans = call.node->plan.layers;
  const Values pixels = values_of(call.input);
  std::vector<FixedPointwise> layers;
  layers.reserve(plans.size());
  for (size_t i = 0; i < plans.size(); ++i)
    layers.emplace_back(call.layers[i].branches[0], plans[i], pixels.element);
  at::Tensor output = new_images(plans.back().output_sizes, call.input);
  infer_pointwise(layers, {.stored = pixels, .pixels = pixels_of(output)}, values_of(call.residual),
                  values_of(output));
  return output;
}

/// For a chain that trains nothing, and so needs no node. Nothing, if it has a gate that the kernels do not
/// take.
std::optional<at::Tensor> infer(const Call& call, const Gate* gate) {
  ChainPlan& plan = call.node->plan;
  const at::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
  if (suits_inverted_bottleneck(plan, call.layers, gate, call.input))
    return infer_inverted_bottleneck(plan, call.layers, gate, call.input, call.residual);
  if (gate != nullptr) return std::nullopt;
  if (!plan.join && std::ranges::all_of(call.layers, [&](const Layer& layer) {
        return FixedPointwise::suits(layer.branches, values_of(call.input).element);
      }))
    return infer_pointwise_chain(call);
  ChainTensors saved{.joined_maps = call.joined_maps};
  return chain_forward(plan, call.layers, call.input, call.residual, saved);
}

/// As in ATen, autocast decides a convolution's type, and a norm keeps its input's.
std::optional<at::ScalarType> type_of(const Layer& layer, const at::Tensor& input) {
  return layer.branches.back().shape != nullptr ? product_type(input) : input.scalar_type();
}

/// The plan of the layer that reads the join. `inputs` has the sizes of each layer's own input, up to that
/// one's.
std::optional<LayerPlan> plan_joining_layer(const Layer& layer, const ChainJoin& join,
                                            std::span<const std::vector<int64_t>> inputs,
                                            at::ScalarType type) {
  if (!std::ranges::all_of(join.maps, suits_tuned_kernels)) return std::nullopt;
  std::vector<at::IntArrayRef> others;
  others.reserve(join.maps.size() + join.earlier_layers.size());
  for (const at::Tensor& map : join.maps) others.push_back(map.sizes());
  for (const size_t earlier : join.earlier_layers) others.emplace_back(inputs[earlier]);
  std::vector<int64_t> sizes = inputs.back();
  for (const at::IntArrayRef other : others) {
    if (other.size() != 4 || other[0] != sizes[0] || other[2] != sizes[2] || other[3] != sizes[3])
      return std::nullopt;
    sizes[1] += other[1];
  }
  std::optional<LayerPlan> plan = plan_layer(layer, sizes, type);
  if (!plan || !can_write_parts(*plan->branches.front().algorithm, plan->branches.front().shape))
    return std::nullopt;
  plan->needs_input_gradient = std::ranges::any_of(join.maps, is_trained);
  return plan;
}

/// `join` may be null.
std::optional<ChainPlan> plan_chain(const at::Tensor& input, std::span<const Layer> layers,
                                    const ChainJoin* join, at::ScalarType type) {
  ChainPlan chain;
  if (join != nullptr)
    chain.join = {.layer = join->layer, .maps = join->maps.size(), .earlier_layers = join->earlier_layers};
  std::vector<std::vector<int64_t>> inputs = {input.sizes().vec()};
  for (const Layer& layer : layers) {
    LayerPlan* before = chain.layers.empty() ? nullptr : &chain.layers.back();
    std::optional<LayerPlan> plan = join != nullptr && join->layer == chain.layers.size()
                                        ? plan_joining_layer(layer, *join, inputs, type)
                                        : plan_layer(layer, inputs.back(), type);
    if (!plan) return std::nullopt;
    plan->needs_input_gradient =
        plan->needs_input_gradient || (before != nullptr ? before->is_trained : is_trained(input));
    plan->is_trained = plan->is_trained || plan->needs_input_gradient;
    if (before != nullptr) before->may_defer_output = !plan->branches.front().algorithm->is_external;
    inputs.push_back(plan->output_sizes);
    chain.layers.push_back(std::move(*plan));
  }
  return chain;
}

/// Adds the gate's layers to the plan. False if the kernels do not take them, or if training starts at the
/// gate or after it.
bool plan_gate(ChainPlan& plan, const Gate& gate, const at::Tensor& input) {
  const LayerPlan& last = plan.layers.back();
  const bool trains = last.needs_input_gradient;
  const std::vector<int64_t> means = {trains ? input.size(0) : 1, last.branches.front().shape.in_channels, 1,
                                      1};
  std::vector<int64_t> sizes = means;
  for (const Layer& layer : gate.layers) {
    std::optional<LayerPlan> own = plan_layer(layer, sizes, at::kFloat);
    if (!own || (own->is_trained && !trains)) return false;
    own->is_trained = own->needs_input_gradient = trains;
    sizes = plan.gate.emplace_back(std::move(*own)).output_sizes;
  }
  plan.has_hard_gate = gate.is_hard;
  return !plan.gate.empty() && sizes == means && last.is_trained == trains;
}

/// The residual may be undefined.
bool can_add(const LayerPlan& layer, const at::Tensor& residual) {
  return !residual.defined() ||
         (!layer.affine && is_cpu_float_or_bf16(residual) && residual.sizes() == layer.output_sizes);
}

/// The CUDA kernels take one layer at a time.
std::optional<at::Tensor> fused_on_gpu(const at::Tensor& input, std::span<const Layer> layers,
                                       const at::Tensor& residual) {
  if (layers.size() > 1 || layers[0].affine != nullptr) return std::nullopt;
  return gpu::fused_layer(input, layers[0].branches, {residual, layers[0].activation});
}

}  // namespace

Branch Branch::of(const Conv* conv, const BatchNorm* norm) {
  if (conv == nullptr) return {.norm = norm};
  if (!conv->adapter())
    return {.shape = &conv->shape(), .weight = conv->weight, .bias = conv->bias, .norm = norm};
  Branch branch{.shape = &conv->shape(), .weight_is_temporary = true, .norm = norm};
  if (!tuned_kernels_enabled() || !is_cpu_float(conv->weight)) return branch;
  const LayerWeights used = conv->weights();
  branch.weight = used.weight;
  branch.bias = used.bias;
  if (used.low_rank && !add_low_rank(branch, *used.low_rank)) branch.weight.reset();
  return branch;
}

std::optional<at::Tensor> fused_layers(const at::Tensor& input, std::span<const Layer> layers,
                                       const at::Tensor& residual, const ChainJoin* join, const Gate* gate) {
  if (gpu::has_kernels_for(input))
    return join == nullptr ? fused_on_gpu(input, layers, residual) : std::nullopt;
  if (!suits_tuned_kernels(input) || input.dim() != 4) return std::nullopt;
  const std::optional<at::ScalarType> type = type_of(layers.front(), input);
  if (!type) return std::nullopt;
  std::optional<ChainPlan> plan = plan_chain(input, layers, join, *type);
  if (!plan) return std::nullopt;
  LayerPlan& last = plan->layers.back();
  if (!can_add(last, residual)) return std::nullopt;

  last.has_residual = residual.defined() && residual.scalar_type() == *type;
  last.is_trained = last.is_trained || is_trained(residual);
  if (gate != nullptr && !plan_gate(*plan, *gate, input)) return std::nullopt;
  plan->residual_is_input = last.has_residual && layers.size() > 1 && residual.is_same(input);
  const auto as_images = [&](const at::Tensor& tensor) { return channels_last(tensor.to(*type)); };
  Call call{.layers = layers,
            .gate = gate != nullptr ? gate->layers : std::span<const Layer>(),
            .input = as_images(input)};
  if (last.has_residual) call.residual = plan->residual_is_input ? call.input : channels_last(residual);
  if (join != nullptr) std::ranges::transform(join->maps, std::back_inserter(call.joined_maps), as_images);
  // What the passes cannot do follows them: a sum in a wider type, and a gradient that needs the whole sum.
  Epilogue rest{.residual = last.has_residual ? at::Tensor() : residual};
  const bool is_sum = residual.defined() || last.branches.size() > 1;
  if (rest.residual.defined() || (is_sum && last.is_trained && !is_clamp(last.activation)))
    std::swap(rest.activation, last.activation);
  const bool trains = last.is_trained;
  call.node->plan = std::move(*plan);
  const std::optional<at::Tensor> output = trains ? apply_call(call) : infer(call, gate);
  return output ? std::optional(rest.apply(*output)) : std::nullopt;
}

}  // namespace dtengine::tuned
