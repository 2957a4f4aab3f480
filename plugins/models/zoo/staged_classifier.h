#pragma once

#include <functional>

#include "network.h"

namespace zoo {

struct CommonOptions : HeadOptions {
  dtengine::NormOptions norm;
  bool head_bias = true;

  void declare(dtengine::Schema& schema);
};

/// Of the networks for mobile devices.
struct MobileOptions : CommonOptions {
  double width = 1;

  MobileOptions() { dropout = 0.2; }

  void declare(dtengine::Schema& schema);
  int64_t scaled(int64_t channels) const { return rounded_width(static_cast<double>(channels) * width); }
};

/// A chain of steps, then pooling and a linear layer. Its feature maps are the last at each stride.
class StagedClassifier : public Network {
 public:
  std::vector<dtengine::FeatureInfo> feature_info() const override;
  std::vector<at::Tensor> forward_intermediates(const at::Tensor& pixels, size_t count) override;
  at::Tensor forward_head(const at::Tensor& features, bool pre_logits) override;
  at::Tensor classify(const at::Tensor& pooled) override;
  std::vector<std::string> classifier_modules() const override { return {head_name_}; }
  std::vector<dtengine::LayerGroup> layer_groups() const override { return groups_; }
  /// From its convolutions. A model that has strides elsewhere overrides it to do nothing.
  void remove_stride(size_t map) override;

 protected:
  using Step = std::function<at::Tensor(const at::Tensor&)>;

  StagedClassifier(const CommonOptions& options, const dtengine::ModelContext& context)
      : Network(options), options_(options), channels_(context.in_channels), classes_(context.num_classes) {}

  /// Of the last step's output.
  int64_t channels() const { return channels_; }
  const dtengine::NormOptions& norm() const { return options_.norm; }

  /// `stride` is the step's own.
  void add_step(Step step, int64_t channels, int64_t stride, dtengine::LayerGroup modules = {});
  /// The shape's input channels are filled in.
  void add_layer(const LayerNames& names, ConvShape shape, Activation activation,
                 const std::vector<LayerNames>& foreign = {});
  void add_max_pool();

  template <class Unit>
  void add_unit(const std::string& path, const std::shared_ptr<Unit>& unit, int64_t channels, int64_t stride,
                const std::vector<std::string>& foreign = {}) {
    add_step([own = dtengine::add_module(*this, path, unit)](const at::Tensor& x) { return own->forward(x); },
             channels, stride, {path});
    if constexpr (requires { unit->plain_layers(); }) steps_.back().plain_layers = unit->plain_layers();
    for (const std::string& name : foreign) alias(name, path);
  }

  /// With `narrow_start`, its weights start N(0, 0.01) and its bias at 0, not as in PyTorch's Linear.
  std::shared_ptr<dtengine::Linear> new_linear(const std::string& path, int64_t inputs, int64_t outputs,
                                               bool narrow_start, bool has_bias = true);
  /// The last layer, which ZCls calls `head.fc` or `head.conv2`.
  void add_head(const std::string& path, int64_t inputs, bool narrow_start);
  /// From [N, C, 1, 1] to what that layer takes.
  virtual at::Tensor before_head(const at::Tensor& pooled) { return pooled.flatten(1); }

 private:
  /// Detectors have no use for maps finer than an eighth of the last.
  static constexpr size_t kMaxLevels = 4;

  struct Level {
    dtengine::FeatureInfo info;
    size_t steps = 0;  ///< From the input on.
  };

  struct KnownStep {
    Step run;
    ConvLayers plain_layers;  ///< If the step does nothing but run these in turn.
  };

  /// Plain steps that follow one another are trained as one chain, which stores nothing between them.
  static at::Tensor run_steps(std::span<const KnownStep> steps, at::Tensor x);

  CommonOptions options_;
  int64_t channels_;
  int64_t classes_;
  std::vector<KnownStep> steps_;
  std::vector<Level> levels_;
  std::vector<dtengine::LayerGroup> groups_;
  std::string head_name_;
  std::shared_ptr<dtengine::Linear> head_;
};

}  // namespace zoo
