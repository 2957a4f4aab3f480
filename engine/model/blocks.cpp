#include "engine/model/blocks.h"

#include <torch/nn/modules/conv.h>

#include <set>

#include "dtengine/layers/conv_layer.h"
#include "engine/util/name_pattern.h"

namespace dtengine {
namespace {

/// Far above float64's rounding, and far below what a wrong fusion gives.
constexpr double kFusionTolerance = 1e-6;

using Sites = std::vector<std::pair<std::string, std::shared_ptr<ConvLayer>>>;

void check_patterns(const BlockInserterSharedOptions& options, const Sites& sites, const std::string& label) {
  std::vector<std::string> names;
  for (const auto& site : sites) names.push_back(site.first);
  for (const auto& patterns : {options.include, options.exclude}) {
    for (const std::string& pattern : patterns) {
      if (std::ranges::any_of(names, [&](const std::string& name) { return name_matches(pattern, name); }))
        continue;
      throw InputError(
          concat(label, ": no site matches '", pattern, "'; the names are like ", join(names, 6)));
    }
  }
}

std::vector<std::string> plain_convolutions(const torch::nn::Module& model) {
  std::vector<std::string> names;
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    if (item.value()->as<torch::nn::Conv2d>() != nullptr) names.push_back(item.key());
  }
  return names;
}

/// Stands in for a block during one pass, and keeps a corner of its input.
class Probe : public Block {
 public:
  Probe(std::shared_ptr<Block> block, const ConvShape& shape)
      : block_(register_module("block", std::move(block))), shape_(shape) {}

  at::Tensor forward(const at::Tensor& input, const Epilogue& epilogue) override {
    if (input.size(0) > 0)
      input_ = input.slice(0, 0, 1).slice(2, 0, side(0)).slice(3, 0, side(1)).to(at::kDouble, false, true);
    return block_->forward(input, epilogue);
  }
  FusedConv fuse() const override { return block_->fuse(); }

  /// It leaves the block's tensors with their types and values.
  void check() {
    std::vector<at::Tensor> tensors = block_->parameters();
    const at::Device device = tensors.empty() ? at::kCPU : tensors.front().device();
    std::ranges::copy(block_->buffers(), std::back_inserter(tensors));
    std::erase_if(tensors, [](const at::Tensor& tensor) { return !tensor.is_floating_point(); });
    // A site that the pass did not reach gets noise.
    if (!input_.defined())
      input_ = at::randn({1, shape_.in_channels, side(0), side(1)}, at::kDouble).to(device);

    ConvShape shape = shape_;
    shape.bias = true;
    Conv fused(shape);
    const FusedConv numbers = block_->fuse();
    fused.weight = numbers.weight.to(at::kDouble);
    fused.bias = numbers.bias.to(at::kDouble);

    std::vector<at::Tensor> originals;
    for (const at::Tensor& tensor : tensors)
      tensor.set_data(originals.emplace_back(tensor.detach()).to(at::kDouble));
    const at::Tensor expected = block_->forward(input_, {});
    for (size_t i = tensors.size(); i-- > 0;) tensors[i].set_data(originals[i]);

    const at::Tensor actual = fused.forward(input_);
    const double error = actual.sizes() == expected.sizes()
                             ? ((actual - expected).norm() / expected.norm().clamp_min(1e-12)).item<double>()
                             : INFINITY;
    if (std::isnan(error)) throw Error("its weights or its input are not finite");
    if (error > kFusionTolerance)
      throw Error(concat("its fused form differs from it by ", error, ", so its plugin's `fuse` is wrong"));
  }

 private:
  /// Enough for several outputs.
  int64_t side(int axis) const { return (shape_.dilation->at(axis) * shape_.kernel->at(axis)) + 8; }

  std::shared_ptr<Block> block_;
  ConvShape shape_;
  at::Tensor input_;
};

/// Those with a block that is not inside another.
Sites outermost_blocks(const torch::nn::Module& model) {
  Sites sites = conv_layers(model);
  std::erase_if(sites, [](const auto& site) { return !site.second->block(); });
  std::set<const ConvLayer*> nested;
  for (const auto& site : sites) {
    for (const auto& inner : conv_layers(*site.second->block())) nested.insert(inner.second.get());
  }
  std::erase_if(sites, [&](const auto& site) { return nested.contains(site.second.get()); });
  return sites;
}

}  // namespace

std::vector<std::string> insert_blocks(const Component<BlockInserter>& inserter,
                                       const torch::nn::Module& model, const Modules& loaded) {
  const Plugin<BlockInserter> plugin = inserter.build({});
  const auto& [include, exclude] = inserter.shared();
  Sites sites = conv_layers(model);
  check_patterns(inserter.shared(), sites, plugin.label());
  std::erase_if(sites, [](const auto& site) { return site.second->block() != nullptr; });
  std::set<const ConvLayer*> loaded_layers;
  for (const auto& part : loaded) {
    for (const auto& site : conv_layers(*part)) loaded_layers.insert(site.second.get());
  }

  int changed = 0;
  std::map<std::string, std::vector<std::string>> left_alone;
  for (const auto& [name, layer] : sites) {
    const ConvSite site{.name = name,
                        .conv = layer->conv(),
                        .norm = std::dynamic_pointer_cast<BatchNorm>(layer->norm()),
                        .weights_loaded = loaded_layers.contains(layer.get())};
    if ((!include.empty() && !any_matches(include, name)) || any_matches(exclude, name)) {
      left_alone["by 'include' or 'exclude'"].push_back(name);
    } else if (layer->norm() && !site.norm) {
      left_alone["as a group norm, or any but a batch norm, cannot be fused"].push_back(name);
    } else if (auto block = plugin.call(&BlockInserter::make_block, site)) {
      layer->replace_with(std::move(block));
      ++changed;
    } else {
      left_alone["as it does not take their shape"].push_back(name);
    }
  }
  left_alone["being torch::nn convolutions and not ConvLayers"] = plain_convolutions(model);

  std::vector<std::string> lines = {
      concat(plugin.label(), " changed ", changed, " of ", sites.size(), " sites")};
  for (const auto& [reason, names] : left_alone) {
    if (!names.empty()) lines.push_back(concat("  left alone, ", reason, ": ", join(names, 8)));
  }
  if (changed > 0) return lines;
  std::string message =
      concat(plugin.label(), " takes none of the model's ", sites.size(), " convolution sites");
  for (size_t i = 1; i < lines.size(); ++i) message += "\n" + lines[i];
  throw InputError(message);
}

int fuse_blocks(torch::nn::Module& model, const std::function<void()>& run_model) {
  const Sites sites = outermost_blocks(model);
  if (sites.empty()) return 0;
  const at::NoGradGuard no_grad;
  const bool was_training = model.is_training();
  model.eval();
  std::vector<std::shared_ptr<Probe>> probes;
  for (const auto& [name, layer] : sites)
    layer->replace_with(probes.emplace_back(std::make_shared<Probe>(layer->block(), layer->shape())));
  if (run_model) run_model();

  for (size_t i = 0; i < sites.size(); ++i) {
    try {
      probes[i]->check();
      sites[i].second->fuse();
    } catch (...) {
      rethrow_with_context("cannot fuse the block at '" + sites[i].first + "'");
    }
  }
  model.train(was_training);
  return static_cast<int>(sites.size());
}

}  // namespace dtengine
