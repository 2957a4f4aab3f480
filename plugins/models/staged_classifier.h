// What the built-in classifiers share.
#pragma once

#include <torch/nn/modules/linear.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <string>
#include <vector>

#include "dtengine/classifier.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/layers/functional.h"

namespace zoo {

using dtengine::Activation;
using dtengine::concat;
using dtengine::ConvLayer;
using dtengine::ConvShape;

struct CommonOptions : dtengine::ClassifierOptions {
  double dropout = 0;
  dtengine::NormOptions norm;

  void declare(dtengine::Schema& schema) {
    norm.declare(schema);
    declare_without_norm(schema);
  }

  void declare_without_norm(dtengine::Schema& schema) {
    schema.add("dropout", dropout, "share of features dropped before the last layer").at_least(0).below(1);
    ClassifierOptions::declare(schema);
  }
};

/// A chain of steps, then pooling and a linear layer. Its feature maps are the last at each stride.
class StagedClassifier : public dtengine::Classifier {
 public:
  std::vector<dtengine::FeatureLevel> feature_levels() const override { return levels_; }

  std::vector<at::Tensor> features(const at::Tensor& pixels, size_t count) override {
    std::vector<at::Tensor> maps;
    at::Tensor x = pixels;
    for (size_t level = 0; level < count; ++level) {
      for (const Step& step : steps_.at(level)) x = step(x);
      maps.push_back(x);
    }
    return maps;
  }

  at::Tensor logits(const at::Tensor& pixels) override {
    const at::Tensor pooled = at::adaptive_avg_pool2d(features(pixels, levels_.size()).back(), {1, 1});
    return head_->forward(at::dropout(before_head(pooled.flatten(1)), dropout_, is_training()));
  }

  dtengine::NamedTensors adapt(dtengine::NamedTensors weights) const override {
    dtengine::NamedTensors renamed;
    for (auto& [name, tensor] : weights) {
      const size_t dot = std::min(name.rfind('.'), name.size());
      const auto alias = aliases_.find(name.substr(0, dot));
      renamed[alias == aliases_.end() ? name : alias->second + name.substr(dot)] = std::move(tensor);
    }
    return renamed;
  }

  dtengine::NamedTensors adapt_from(dtengine::NamedTensors weights,
                                    const dtengine::WeightsOrigin& origin) const override {
    // Where a file states nothing, its name may still give it away.
    static const std::regex kLookalikes(R"((^|[^a-z])tf_mobilenet|resnex?t(aa|blur)\d|caffe|_msra)");
    const std::string& stated = origin.architecture;
    const bool is_other = stated.empty()
                              ? std::regex_search(origin.name, kLookalikes)
                              : architectures_ && !std::regex_match(stated.substr(0, 100), *architectures_);
    for (const auto& [key, value] : architectures_ ? origin.settings : std::map<std::string, std::string>()) {
      static const std::map<std::string, std::string> kUsual = {{"hidden_act", "relu"},
                                                                {"downsample_in_bottleneck", "false"},
                                                                {"downsample_in_first_stage", "false"},
                                                                {"global_pool", "avg"},
                                                                {"style", "pytorch"},
                                                                {"model_args.output_stride", "32"},
                                                                {"model_args.global_pool", "avg"},
                                                                {"model_args.act_layer", "relu"},
                                                                {"model_args.aa_layer", "null"},
                                                                {"model_args.pad_type", ""}};
      if (!kUsual.contains(key) || kUsual.at(key) == value) continue;
      throw dtengine::InputError(concat("they are of an architecture with ", key, ": ", value,
                                        ", which this model does not compute; use other weights"));
    }
    if (!is_other) return adapt(std::move(weights));
    throw dtengine::InputError(
        concat("they are of the architecture '", stated.empty() ? origin.name : stated,
               "', which this model does not compute, even where its tensors fit; use other weights"));
  }

 protected:
  using Step = std::function<at::Tensor(const at::Tensor&)>;

  StagedClassifier(const CommonOptions& options, const dtengine::ModelContext& context)
      : Classifier(options), norm_(options.norm), dropout_(options.dropout), channels_(context.in_channels) {}

  /// Of the last step's output.
  int64_t channels() const { return channels_; }
  const dtengine::NormOptions& norm() const { return norm_; }

  /// `level` has the step's own stride, and its modules.
  void add_step(Step step, dtengine::FeatureLevel level) {
    if (levels_.empty() || level.stride > 1) {
      levels_.push_back({.stride = levels_.empty() ? level.stride : levels_.back().stride * level.stride});
      steps_.emplace_back();
    }
    steps_.back().push_back(std::move(step));
    channels_ = levels_.back().channels = level.channels;
    std::ranges::move(level.modules, std::back_inserter(levels_.back().modules));
    if (levels_.size() > kMostLevels) merge_finest_levels();
  }

  /// The shape's input channels are filled in.
  void add_layer(const dtengine::LayerNames& names, ConvShape shape, Activation activation) {
    shape.in_channels = channels_;
    add_step(
        [layer = ConvLayer::create(*this, names, shape, activation, norm_)](const at::Tensor& x) {
          return layer->forward(x);
        },
        {.channels = shape.out_channels, .stride = shape.stride->at(0), .modules = {names.conv, names.norm}});
  }

  template <class Unit>
  void add_unit(const std::string& path, std::shared_ptr<Unit> unit, int64_t channels, int64_t stride) {
    add_step([own = dtengine::add_module(*this, path, std::move(unit))](
                 const at::Tensor& x) { return own->forward(x); },
             {.channels = channels, .stride = stride, .modules = {path}});
  }

  void add_max_pool() {
    add_step(
        [](const at::Tensor& x) { return dtengine::max_pool(x, /*kernel=*/3, /*stride=*/2, /*padding=*/1); },
        {.channels = channels_, .stride = 2});
  }

  /// With `narrow_start`, its weights start N(0, 0.01) and its bias at 0, not as in PyTorch's Linear.
  std::shared_ptr<torch::nn::LinearImpl> new_linear(const std::string& path, int64_t inputs, int64_t outputs,
                                                    bool narrow_start) {
    auto linear = dtengine::add_module(*this, path, std::make_shared<torch::nn::LinearImpl>(inputs, outputs));
    if (narrow_start) {
      linear->weight.detach().normal_(0, 0.01);
      linear->bias.detach().zero_();
    }
    return linear;
  }

  void set_head(std::shared_ptr<torch::nn::LinearImpl> head) { head_ = std::move(head); }
  virtual at::Tensor before_head(const at::Tensor& pooled) { return pooled; }

  /// The names that other frameworks have for its forms. The tensors' shapes tell those apart.
  void set_architectures(const char* pattern) { architectures_.emplace(pattern, std::regex::icase); }

  /// Another framework's name for one of the modules that hold tensors.
  void alias(const std::string& foreign, const std::string& own) { aliases_[foreign] = own; }

 private:
  static constexpr size_t kMostLevels =
      4;  // Detectors have no use for maps finer than an eighth of the last.

  void merge_finest_levels() {
    steps_[1].insert(steps_[1].begin(), steps_[0].begin(), steps_[0].end());
    auto& modules = levels_[1].modules;
    modules.insert(modules.begin(), levels_[0].modules.begin(), levels_[0].modules.end());
    steps_.erase(steps_.begin());
    levels_.erase(levels_.begin());
  }

  dtengine::NormOptions norm_;
  double dropout_;
  int64_t channels_;
  std::vector<dtengine::FeatureLevel> levels_;
  std::vector<std::vector<Step>> steps_;  ///< By level.
  std::shared_ptr<torch::nn::LinearImpl> head_;
  std::map<std::string, std::string> aliases_;
  std::optional<std::regex> architectures_;
};

}  // namespace zoo
