#include "dtengine/layers/conv_layer.h"

#include "dtengine/error.h"

namespace dtengine {
namespace {

/// The layer is registered beside its convolution, under that name and this ending. It has no parameters.
constexpr std::string_view kLayerSuffix = ":layer";

}  // namespace

std::shared_ptr<ConvLayer> ConvLayer::create(torch::nn::Module& owner, const LayerNames& names,
                                             const ConvShape& shape, Activation activation) {
  auto conv = std::make_shared<Conv>(shape);
  auto norm = names.norm.empty() ? nullptr : std::make_shared<BatchNorm>(shape.out_channels);
  return adopt(owner, names, std::move(conv), std::move(norm), activation);
}

std::shared_ptr<ConvLayer> ConvLayer::adopt(torch::nn::Module& owner, const LayerNames& names,
                                            std::shared_ptr<Conv> conv, std::shared_ptr<Norm> norm,
                                            Activation activation) {
  auto layer = std::make_shared<ConvLayer>();
  layer->activation_ = activation;
  layer->conv_slot_ = make_slot(owner, names.conv);
  const Slot& slot = layer->conv_slot_;
  layer->conv_ = slot.parent->register_module(slot.name, std::move(conv));
  if (norm) {
    layer->norm_slot_ = make_slot(owner, names.norm);
    layer->norm_ = layer->norm_slot_.parent->register_module(layer->norm_slot_.name, std::move(norm));
  }
  return slot.parent->register_module(slot.name + std::string(kLayerSuffix), layer);
}

ConvLayer::Slot ConvLayer::make_slot(torch::nn::Module& owner, const std::string& path) {
  const size_t dot = path.find('.');
  if (dot == std::string::npos) return {.parent = &owner, .name = path};
  const std::string head = path.substr(0, dot);
  if (!owner.named_children().contains(head))
    owner.register_module(head, std::make_shared<torch::nn::Module>());
  return make_slot(*owner.named_children()[head], path.substr(dot + 1));
}

at::Tensor ConvLayer::forward(const at::Tensor& input, const at::Tensor& residual) {
  const Epilogue epilogue{.residual = residual, .activation = activation_};
  if (block_) return epilogue.apply(block_->forward(input));
  const at::Tensor convolved = conv_->forward(input);
  return norm_ ? norm_->forward(convolved, epilogue) : epilogue.apply(convolved);
}

void ConvLayer::replace_with(std::shared_ptr<Block> block) {
  if (!block) throw Error("'" + conv_slot_.name + "' cannot be replaced with a null block");
  block->train(is_training());
  block_ = conv_slot_.parent->replace_module(conv_slot_.name, std::move(block));
  if (norm_) norm_slot_.parent->unregister_module(norm_slot_.name);
  conv_.reset();
  norm_.reset();
}

std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> conv_layers(const torch::nn::Module& root) {
  std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>> layers;
  for (const auto& item : root.named_modules("", /*include_self=*/false)) {
    if (auto layer = std::dynamic_pointer_cast<ConvLayer>(item.value())) {
      layers.emplace_back(item.key().substr(0, item.key().rfind(kLayerSuffix)), std::move(layer));
    }
  }
  return layers;
}

}  // namespace dtengine
