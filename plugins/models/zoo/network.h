// What the built-in classifiers share: other frameworks' names for their tensors and for their forms.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dtengine/backbone.h"
#include "dtengine/layers/conv_layer.h"
#include "dtengine/layers/functional.h"
#include "dtengine/layers/transformer.h"

namespace zoo {

using dtengine::Activation;
using dtengine::Architectures;
using dtengine::concat;
using dtengine::ConvLayer;
using dtengine::ConvShape;
using dtengine::LayerNames;
using dtengine::NamedTensors;
using dtengine::WeightsOrigin;

using ConvLayers = std::vector<std::shared_ptr<ConvLayer>>;

/// To the nearest multiple, but never down by more than a tenth.
int64_t rounded_width(double width, int64_t multiple = 8);

/// Layers that follow one another in a Sequential, such as "stem.0" and "stem.1".
inline LayerNames numbered(const std::string& sequence, int first) {
  return {concat(sequence, '.', first), concat(sequence, '.', first + 1)};
}

/// A module's list of what other frameworks call its parts.
class Aliases {
 public:
  virtual ~Aliases() = default;

  void alias(const std::string& foreign, const std::string& own) { aliases_[foreign] = own; }
  void alias_layer(const LayerNames& foreign, const LayerNames& own);

  /// The name within `module` for a foreign one, by the lists of the modules on the way.
  static std::string translate(const torch::nn::Module& module, std::string name);

 private:
  std::map<std::string, std::string> aliases_;
};

class Unit : public torch::nn::Module, public Aliases {};

struct HeadOptions : dtengine::ClassifierOptions {
  double dropout = 0;

  void declare(dtengine::Schema& schema);
};

/// Stochastic depth, which grows with the depth as in timm.
struct DropPathOption {
  double rate = 0;

  void declare(dtengine::Schema& schema);
  double at(int64_t block, int64_t last) const {
    return rate * static_cast<double>(block) / static_cast<double>(std::max<int64_t>(last, 1));
  }
};

class Network : public dtengine::BackboneModel, public Aliases {
 public:
  NamedTensors adapt(NamedTensors weights) const override;
  NamedTensors adapt_from(NamedTensors weights, const WeightsOrigin& origin) const override;

 protected:
  using BackboneModel::BackboneModel;

  /// The names that other frameworks have for its forms. The tensors' shapes tell those apart.
  void set_architectures(std::string pattern) { architectures_ = std::move(pattern); }
  /// Weights that state another value are refused.
  void require_setting(const std::string& key, const std::string& value) { settings_[key] = value; }

  /// Every weight of a convolution or a linear layer starts N(0, 0.02), and every bias at 0.
  void start_like_a_transformer();

 private:
  std::string architectures_;
  std::map<std::string, std::string> settings_ = {{"hidden_act", "relu"},
                                                  {"downsample_in_bottleneck", "false"},
                                                  {"downsample_in_first_stage", "false"},
                                                  {"global_pool", "avg"},
                                                  {"style", "pytorch"},
                                                  {"model_args.output_stride", "32"},
                                                  {"model_args.global_pool", "avg"},
                                                  {"model_args.act_layer", "relu"},
                                                  {"model_args.aa_layer", "null"},
                                                  {"model_args.pad_type", ""}};
};

}  // namespace zoo
