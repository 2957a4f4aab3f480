// Whether the fused layer applies, and its place in autograd's graph.
#include "tuned/fused_layer.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "dtengine/tuning.h"
#include "layers/tensor_traits.h"
#include "tuned/layer_plan.h"

namespace dtengine::tuned {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_trained(const at::Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.defined() && tensor.requires_grad();
}

/// In the order of BranchGradients. Those that the branch lacks are undefined.
std::array<at::Tensor, 3> parameters_of(const Branch& branch) {
  if (branch.norm == nullptr) return {branch.weight, {}, branch.bias};
  return {branch.weight, branch.norm->weight, branch.norm->bias};
}

std::optional<BranchPlan> plan_branch(const Branch& branch, const at::Tensor& input, at::ScalarType type) {
  const auto [weight, scale, bias] = parameters_of(branch);
  for (const at::Tensor& parameter : {weight, scale, bias}) {
    if (parameter.defined() && !is_cpu_float(parameter)) return std::nullopt;
  }
  BranchPlan plan{.trains_weight = is_trained(weight),
                  .trains_function = is_trained(scale) || is_trained(bias)};
  if (branch.shape == nullptr) return plan;
  plan.shape = *branch.shape;
  plan.algorithm = choose_algorithm(plan.shape, input.sizes(), type, at::GradMode::is_enabled());
  const std::array<int64_t, 4> kernel = {plan.shape.out_channels, plan.shape.in_channels / plan.shape.groups,
                                         plan.shape.kernel->at(0), plan.shape.kernel->at(1)};
  const bool has_two_biases = branch.norm != nullptr && branch.bias.defined();
  if (plan.algorithm == nullptr || weight.sizes() != at::IntArrayRef(kernel) || has_two_biases)
    return std::nullopt;
  return plan;
}

struct SavedPlan : torch::CustomClassHolder, LayerPlan {
  std::vector<bool> is_an_input;  ///< Of the input, the residual, and each branch's parameters.
};

struct Call {
  c10::intrusive_ptr<SavedPlan> plan;
  std::span<const Branch> branches;
  at::Tensor input;
  at::Tensor residual;
  std::vector<int64_t> output_sizes;
  at::ScalarType type = at::kFloat;
};

struct FusedLayer : torch::autograd::Function<FusedLayer> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/, const Call* call) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
    at::Tensor output = new_images(call->output_sizes, call->input);
    const LayerTensors tensors =
        layer_forward(*call->plan, call->branches, call->input, call->residual, output);
    variable_list saved = {tensors.input, tensors.output};
    for (size_t i = 0; i < tensors.weights.size(); ++i)
      saved.insert(saved.end(), {tensors.weights[i], tensors.convolved[i]});
    context->save_for_backward(std::move(saved));
    context->saved_data["plan"] = at::IValue::make_capsule(call->plan);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    refuse_second_derivative();
    const auto plan = c10::static_intrusive_pointer_cast<SavedPlan>(context->saved_data["plan"].toCapsule());
    const variable_list saved = context->get_saved_variables();
    LayerTensors tensors{.input = saved[0], .output = saved[1]};
    for (size_t i = 2; i < saved.size(); i += 2) {
      tensors.weights.push_back(saved[i]);
      tensors.convolved.push_back(saved[i + 1]);
    }
    const LayerGradients gradients = layer_backward(*plan, tensors, channels_last(output_gradients[0]),
                                                    !torch::autograd::get_current_graph_task_keep_graph());
    variable_list all = {gradients.input, gradients.residual};
    for (const auto& [weight, scale, bias] : gradients.branches) all.insert(all.end(), {weight, scale, bias});
    variable_list of_inputs;
    for (size_t i = 0; i < all.size(); ++i) {
      if (plan->is_an_input[i]) of_inputs.push_back(all[i]);
    }
    of_inputs.emplace_back();  // For the call.
    return of_inputs;
  }
};

/// The plan and the output's sizes, if every part suits the tuned kernels and they agree on those.
std::optional<Call> plan_call(const at::Tensor& input, std::span<const Branch> branches,
                              const at::Tensor& residual) {
  if (!tuned_kernels_enabled() || input.dim() != 4 || input.numel() == 0 || !is_cpu_float_or_bf16(input))
    return std::nullopt;
  Call call{.plan = c10::make_intrusive<SavedPlan>(), .branches = branches, .type = input.scalar_type()};
  // As in ATen, autocast decides a convolution's type, and a norm keeps its input's.
  if (branches.back().shape != nullptr) {
    const bool casts = at::autocast::is_autocast_enabled(at::kCPU);
    call.type = casts ? at::autocast::get_autocast_dtype(at::kCPU) : at::kFloat;
    if (casts ? call.type != at::kBFloat16 : input.scalar_type() != at::kFloat) return std::nullopt;
  }
  for (const Branch& branch : branches) {
    const std::optional<BranchPlan> plan = plan_branch(branch, input, call.type);
    if (!plan || (branch.shape == nullptr && &branch != branches.data())) return std::nullopt;
    const std::vector<int64_t> sizes = branch.shape != nullptr
                                           ? at::IntArrayRef(output_sizes(*branch.shape, input.sizes())).vec()
                                           : input.sizes().vec();
    if (call.output_sizes.empty()) call.output_sizes = sizes;
    const at::Tensor bias = parameters_of(branch).back();
    if (sizes != call.output_sizes || (bias.defined() && bias.numel() != sizes[1])) return std::nullopt;
    call.plan->branches.push_back(*plan);
  }
  if (residual.defined() && (!is_cpu_float_or_bf16(residual) || residual.sizes() != call.output_sizes))
    return std::nullopt;
  return call;
}

}  // namespace

std::optional<at::Tensor> fused_layer(const at::Tensor& input, std::span<const Branch> branches,
                                      const Epilogue& epilogue) {
  std::optional<Call> call = plan_call(input, branches, epilogue.residual);
  if (!call) return std::nullopt;
  SavedPlan& plan = *call->plan;
  plan.needs_input_gradient = is_trained(input);
  plan.is_trained = plan.needs_input_gradient || is_trained(epilogue.residual) ||
                    std::ranges::any_of(plan.branches, [](const BranchPlan& branch) {
                      return branch.trains_weight || branch.trains_function;
                    });
  // What the passes cannot do follows them: a sum in a wider type, and a gradient that needs the whole sum.
  Epilogue rest;
  if (epilogue.residual.defined() && epilogue.residual.scalar_type() != call->type) {
    rest = epilogue;
  } else {
    call->residual = channels_last(epilogue.residual);
    const bool is_sum = epilogue.residual.defined() || branches.size() > 1;
    (is_sum && plan.is_trained && !is_clamp(epilogue.activation) ? rest.activation : plan.activation) =
        epilogue.activation;
  }
  plan.has_residual = call->residual.defined();
  call->input = channels_last(input.to(call->type));

  variable_list inputs;
  const auto offer = [&](const at::Tensor& tensor) {
    plan.is_an_input.push_back(tensor.defined());
    if (tensor.defined()) inputs.push_back(tensor);
  };
  offer(call->input);
  offer(call->residual);
  for (const Branch& branch : branches) std::ranges::for_each(parameters_of(branch), offer);
  return rest.apply(FusedLayer::apply(at::TensorList(inputs), &*call));
}

}  // namespace dtengine::tuned
