#include "staged_classifier.h"

namespace zoo {

void CommonOptions::declare(dtengine::Schema& schema) {
  norm.declare(schema);
  schema.add("head_bias", head_bias, "whether the last layer has a bias");
  HeadOptions::declare(schema);
}

void MobileOptions::declare(dtengine::Schema& schema) {
  schema.add("width", width, "multiplier of every layer's channels").above(0).at_most(8);
  CommonOptions::declare(schema);
}

std::vector<dtengine::FeatureInfo> StagedClassifier::feature_info() const {
  std::vector<dtengine::FeatureInfo> maps(levels_.size());
  std::ranges::transform(levels_, maps.begin(), &Level::info);
  return maps;
}

std::vector<at::Tensor> StagedClassifier::forward_intermediates(const at::Tensor& pixels, size_t count) {
  std::vector<at::Tensor> maps;
  at::Tensor x = pixels;
  for (size_t step = 0; maps.size() < count; maps.push_back(x)) {
    const size_t end = levels_.at(maps.size()).steps;
    x = run_steps(std::span(steps_).subspan(step, end - step), std::move(x));
    step = end;
  }
  return maps;
}

at::Tensor StagedClassifier::run_steps(std::span<const KnownStep> steps, at::Tensor x) {
  const auto is_trained = [](const std::shared_ptr<ConvLayer>& layer) {
    return at::GradMode::is_enabled() && layer->conv() && layer->conv()->weight.requires_grad();
  };
  ConvLayers waiting;
  for (const auto& [run, plain_layers] : steps) {
    if (!plain_layers.empty() && std::ranges::all_of(plain_layers, is_trained)) {
      waiting.insert(waiting.end(), plain_layers.begin(), plain_layers.end());
    } else {
      x = ConvLayer::chain(std::exchange(waiting, {}), x);
      x = run(x);
    }
  }
  return ConvLayer::chain(waiting, x);
}

at::Tensor StagedClassifier::forward_head(const at::Tensor& features, bool pre_logits) {
  const at::Tensor pooled = before_head(dtengine::global_average_pool(features));
  return pre_logits ? pooled : classify(pooled);
}

at::Tensor StagedClassifier::classify(const at::Tensor& pooled) {
  return head_->forward(at::dropout(pooled, options_.dropout, is_training()));
}

void StagedClassifier::remove_stride(size_t map) {
  const auto layers = dtengine::conv_layers(*this);
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const auto& [name, layer] : layers) names.push_back(name);
  const std::vector<std::optional<size_t>> depths = depths_of(names);
  for (size_t i = 0; i < layers.size(); ++i) {
    ConvShape shape = layers[i].second->shape();
    if (depths[i] < levels_.at(map - 1).info.depth || depths[i] >= levels_.at(map).info.depth ||
        shape.stride->at(0) == 1)
      continue;
    shape.stride = 1;
    layers[i].second->reshape(shape);
    levels_[map].info.stride = levels_[map - 1].info.stride;
  }
}

void StagedClassifier::add_step(Step step, int64_t channels, int64_t stride, dtengine::LayerGroup modules) {
  if (levels_.empty() || stride > 1)
    levels_.push_back({.info = {.stride = stride * (levels_.empty() ? 1 : levels_.back().info.stride)}});
  if (levels_.size() > kMaxLevels) levels_.erase(levels_.begin());
  steps_.push_back({.run = std::move(step)});
  if (!modules.empty()) groups_.push_back(std::move(modules));
  channels_ = levels_.back().info.channels = channels;
  levels_.back().info.depth = groups_.size();
  levels_.back().steps = steps_.size();
}

void StagedClassifier::add_layer(const LayerNames& names, ConvShape shape, Activation activation,
                                 const std::vector<LayerNames>& foreign) {
  shape.in_channels = channels_;
  const auto layer = ConvLayer::create(*this, names, shape, activation, norm());
  add_step([layer](const at::Tensor& x) { return layer->forward(x); }, shape.out_channels,
           shape.stride->at(0), {names.conv, names.norm});
  steps_.back().plain_layers = {layer};
  for (const LayerNames& theirs : foreign) alias_layer(theirs, names);
}

void StagedClassifier::add_max_pool() {
  add_step(
      [](const at::Tensor& x) { return dtengine::max_pool(x, /*kernel=*/3, /*stride=*/2, /*padding=*/1); },
      channels_, 2);
}

std::shared_ptr<dtengine::Linear> StagedClassifier::new_linear(const std::string& path, int64_t inputs,
                                                               int64_t outputs, bool narrow_start,
                                                               bool has_bias) {
  auto linear =
      dtengine::add_module(*this, path, std::make_shared<dtengine::Linear>(inputs, outputs, has_bias));
  if (narrow_start) linear->weight.detach().normal_(0, 0.01);
  if (narrow_start && has_bias) linear->bias.detach().zero_();
  return linear;
}

void StagedClassifier::add_head(const std::string& path, int64_t inputs, bool narrow_start) {
  head_name_ = path;
  head_ = new_linear(path, inputs, classes_, narrow_start, options_.head_bias);
  alias("head.fc", path);
  alias("head.conv2", path);
}

}  // namespace zoo
