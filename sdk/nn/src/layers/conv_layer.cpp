#include "dtengine/layers/conv_layer.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include "dtengine/error.h"
#include "layers/tuned_layers.h"

namespace dtengine {

std::shared_ptr<ConvLayer> ConvLayer::create(torch::nn::Module& owner, const LayerNames& names,
                                             const ConvShape& shape, Activation activation,
                                             const NormOptions& norm) {
  return adopt(owner, names, std::make_shared<Conv>(shape),
               names.norm.empty() ? nullptr : norm.build(shape.out_channels), activation);
}

std::shared_ptr<ConvLayer> ConvLayer::adopt(torch::nn::Module& owner, const LayerNames& names,
                                            std::shared_ptr<Conv> conv, std::shared_ptr<Norm> norm,
                                            Activation activation) {
  auto layer = std::make_shared<ConvLayer>();
  layer->activation_ = activation;
  layer->shape_ = conv->shape();
  layer->conv_slot_ = make_slot(owner, names.conv);
  const Slot& slot = layer->conv_slot_;
  layer->conv_ = slot.parent->register_module(slot.name, std::move(conv));
  if (norm) {
    layer->norm_slot_ = make_slot(owner, names.norm);
    layer->norm_ = layer->norm_slot_.parent->register_module(layer->norm_slot_.name, std::move(norm));
  }
  return slot.parent->register_module(slot.name + std::string(kSuffix), layer);
}

ConvLayer::Slot ConvLayer::make_slot(torch::nn::Module& owner, const std::string& path) {
  const size_t dot = path.rfind('.');
  return {.parent = &submodule(owner, dot == std::string::npos ? "" : path.substr(0, dot)),
          .name = path.substr(dot + 1)};
}

at::Tensor ConvLayer::forward_with(const at::Tensor& input, const Epilogue& epilogue) {
  RECORD_USER_SCOPE(label_);
  if (!affine_) return forward_before_affine(input, epilogue);
  if (const BatchNorm* norm = norm_ ? tuned::fusable(*norm_) : nullptr) {
    const tuned::Branch branch = tuned::Branch::of(conv_.get(), norm);
    const tuned::Layer layer{
        .branches = {&branch, 1}, .activation = epilogue.activation, .affine = affine_.get()};
    if (const auto output = tuned::fused_layers(input, {&layer, 1}, epilogue.residual)) return *output;
  }
  return affine_->forward(forward_before_affine(input, epilogue));
}

at::Tensor ConvLayer::forward_before_affine(const at::Tensor& input, const Epilogue& epilogue) {
  if (block_) return block_->forward(input, epilogue);
  if (!norm_) return conv_->forward(input, epilogue);
  if (const BatchNorm* norm = tuned::fusable(*norm_)) {
    if (const auto output = tuned::fused_layer(input, tuned::Branch::of(conv_.get(), norm), epilogue))
      return *output;
  }
  return norm_->forward(conv_->forward(input), epilogue);
}

at::Tensor ConvLayer::tuned_chain(std::span<const std::shared_ptr<ConvLayer>> layers, const at::Tensor& input,
                                  const at::Tensor& residual, const ChainJoin* join) {
  if (!input.is_cpu() || !TunedLayers::suit(layers)) return {};
  const TunedLayers parts(layers);
  RECORD_USER_SCOPE(kChainLabel);
  return tuned::fused_layers(input, parts.all(), residual, join).value_or(at::Tensor());
}

at::Tensor ConvLayer::chain(std::span<const std::shared_ptr<ConvLayer>> layers, const at::Tensor& input,
                            const at::Tensor& residual) {
  at::Tensor x = layers.size() > 1 ? tuned_chain(layers, input, residual, nullptr) : at::Tensor();
  if (x.defined()) return x;
  x = input;
  for (const auto& layer : layers) x = layer->forward(x, &layer == &layers.back() ? residual : at::Tensor());
  return x;
}

at::Tensor ConvLayer::joined_chain(std::span<const std::shared_ptr<ConvLayer>> layers,
                                   const at::Tensor& input, const ChainJoin& join) {
  std::vector<size_t> order = join.earlier_layers;
  order.insert(order.end(), {join.layer, layers.size()});
  if (std::ranges::adjacent_find(order, std::greater_equal()) != order.end())
    throw Error(
        "a chain's join must name its earlier layers in ascending order, and then a later layer of the "
        "chain");
  at::Tensor x = tuned_chain(layers, input, {}, &join);
  if (x.defined()) return x;
  x = input;
  std::vector<at::Tensor> maps = join.maps;
  for (size_t i = 0; i <= join.layer; ++i) {
    if (std::ranges::binary_search(order, i)) maps.push_back(x);
    if (i < join.layer) x = layers[i]->forward(x);
  }
  return chain(layers.subspan(join.layer), at::cat(maps, 1));
}

FusedConv ConvLayer::folded() const {
  if (block_) return block_->fuse();
  if (!norm_) return FusedConv::of(*conv_);
  const auto* batch_norm = norm_->as<BatchNorm>();
  if (batch_norm == nullptr) throw Error("the norm after '" + conv_slot_.name + "' cannot be folded into it");
  return FusedConv::of(*conv_).then(*batch_norm);
}

void ConvLayer::replace_with(std::shared_ptr<Block> block) {
  if (!block) throw Error("'" + conv_slot_.name + "' cannot be replaced with a null block");
  if (norm_) {
    displaced_norm_ = std::dynamic_pointer_cast<BatchNorm>(norm_);
    if (!displaced_norm_) throw Error("'" + conv_slot_.name + "' has a norm that no block can be fused into");
    norm_slot_.parent->unregister_module(norm_slot_.name);
  }
  block->train(is_training());
  block_ = conv_slot_.parent->replace_module(conv_slot_.name, std::move(block));
  conv_.reset();
  norm_.reset();
}

void ConvLayer::fuse() {
  if (!block_) return;
  const FusedConv fused = block_->fuse();
  const std::vector<int64_t> kernel = {shape_.out_channels, shape_.in_channels / shape_.groups,
                                       shape_.kernel->at(0), shape_.kernel->at(1)};
  if (!fused.weight.defined() || !fused.bias.defined() || fused.weight.sizes() != kernel ||
      fused.bias.sizes() != at::IntArrayRef(shape_.out_channels)) {
    throw Error(concat("the block must fuse into a kernel of ", at::IntArrayRef(kernel), " and its bias"));
  }
  const std::vector<at::Tensor> parameters = block_->parameters();
  const at::TensorOptions type = parameters.empty() ? at::dtype(at::kFloat) : parameters.front().options();
  if (displaced_norm_) {
    // A new one: the block may have adopted the old.
    const auto norm = std::make_shared<BatchNorm>(shape_.out_channels, displaced_norm_->settings());
    if (displaced_norm_->statistics_are_fixed()) norm->fix_statistics();
    if (displaced_norm_->is_frozen()) norm->freeze();
    for (const at::Tensor& tensor : {norm->weight, norm->bias, norm->running_mean, norm->running_var})
      tensor.set_data(tensor.detach().to(type));
    norm->only_add(fused.bias);
    norm->train(is_training());
    norm_ = norm_slot_.parent->register_module(norm_slot_.name, norm);
  }
  shape_.bias = shape_.bias || !norm_;
  install_conv(fused.weight, norm_ ? at::Tensor() : fused.bias, type);
  block_.reset();
  displaced_norm_.reset();
}

void ConvLayer::reshape(const ConvShape& shape) {
  if (block_) throw Error("'" + conv_slot_.name + "' cannot be reshaped while a block stands in for it");
  shape_ = shape;
  const std::shared_ptr<Conv> old = conv_;
  install_conv(old->weight, old->bias, old->weight.options());
  conv_->weight.set_requires_grad(old->weight.requires_grad());
  if (old->adapter()) conv_->attach_adapter(old->adapter_name(), old->adapter());
}

void ConvLayer::install_conv(const at::Tensor& weight, const at::Tensor& bias,
                             const at::TensorOptions& type) {
  const at::NoGradGuard no_grad;
  const auto conv = std::make_shared<Conv>(shape_);
  conv->to(type.device(), type.dtype().toScalarType());
  conv->weight.copy_(weight);
  if (bias.defined() && shape_.bias) conv->bias.copy_(bias);
  conv_ = conv_slot_.parent->replace_module(conv_slot_.name, conv);
}

std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> conv_layers(const torch::nn::Module& root) {
  std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> layers;
  for (const auto& item : root.named_modules("", /*include_self=*/false)) {
    if (auto layer = std::dynamic_pointer_cast<ConvLayer>(item.value())) {
      layers.emplace_back(item.key().substr(0, item.key().rfind(ConvLayer::kSuffix)), std::move(layer));
    }
  }
  return layers;
}

torch::nn::Module& submodule(torch::nn::Module& owner, const std::string& path) {
  if (path.empty()) return owner;
  const size_t dot = path.find('.');
  const std::string head = path.substr(0, dot);
  if (!owner.named_children().contains(head))
    owner.register_module(head, std::make_shared<torch::nn::Module>());
  return submodule(*owner.named_children()[head], dot == std::string::npos ? "" : path.substr(dot + 1));
}

}  // namespace dtengine
