#pragma once

#include <torch/nn/module.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dtengine/batch.h"
#include "dtengine/options.h"
#include "dtengine/random.h"

namespace dtengine {

struct ModelContext {
  int64_t num_classes = 0;
  int64_t in_channels = 3;
  /// For choices of structure. Weights and dropout draw from LibTorch's generator, which the engine seeds.
  Rng rng{0};
};

struct ModelSharedOptions {
  std::optional<int> num_classes;

  void declare(Schema& schema) {
    schema.add("num_classes", num_classes, "classes to tell apart; by default, as many as the data has")
        .at_least(1)
        .at_most(1e7);
  }
};

struct ModelTraits {
  /// Used when the config lists no metrics.
  std::string default_metric;
  /// If set, images may differ in size, and a batch is padded to a multiple of it.
  std::optional<int> size_divisor;
  /// Patterns of the names of buffers that become the mean over ranks after each step, weighted by each
  /// rank's share of the batch. Other buffers become rank 0's.
  std::vector<std::string> averaged_buffers;
  /// Patterns of the names of modules that one rank may run while another does not. Their norms stay local
  /// under `sync_bn`. Unused parameters need no declaring.
  std::vector<std::string> skippable_modules;
};

struct TrainOutput {
  /// Scalars, each a mean over the batch. Their sum is minimised and logged as `loss`.
  NamedTensors losses;
  /// Scalars that are only logged, each a mean over the batch.
  NamedTensors statistics;
};

struct FeatureLevel {
  int64_t channels = 0;
  int64_t stride = 0;
};

/// A network and its loss. All that changes in training must be a registered parameter or buffer, because
/// that is what a checkpoint holds.
class Model : public torch::nn::Module {
 public:
  using Interface = Model;
  using Context = ModelContext;
  using SharedOptions = ModelSharedOptions;
  static constexpr std::string_view kKind = "model";

  virtual ModelTraits traits() const = 0;

  /// Gives the same names for every batch.
  virtual TrainOutput losses(const Batch& batch) = 0;
  virtual Predictions predict(const Images& images) = 0;

  /// A model that can be a backbone describes its feature maps, finest first, and computes them. Another
  /// model takes it as an option of type `Component<Model>`.
  virtual std::vector<FeatureLevel> feature_levels() const { return {}; }
  virtual std::vector<at::Tensor> features(const at::Tensor& /*pixels*/) { return {}; }
};

}  // namespace dtengine
