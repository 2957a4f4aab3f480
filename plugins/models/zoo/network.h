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

/// The pattern of a setting that cannot change the model's outputs, or that becomes one of its options.
inline constexpr const char* kAnyValue = ".*";

/// The list as `WeightsOrigin::setting` gives it, without spaces.
template <class Numbers>
std::string list_text(const Numbers& numbers) {
  std::string items;
  for (const auto number : numbers) items += dtengine::concat(items.empty() ? "" : ",", number);
  return '[' + items + ']';
}

/// The pattern of a setting that must be this list.
std::string list_pattern(const std::vector<int64_t>& numbers);

/// The number that the weights state, or `otherwise`.
double stated_number(const WeightsOrigin& origin, const std::string& key, double otherwise);

/// Gives every architecture the options that the weights state. `options` has their names by the weights'
/// keys.
Architectures with_stated_options(Architectures known, const WeightsOrigin& origin,
                                  const std::map<std::string, std::string>& options);

class Network : public dtengine::BackboneModel, public Aliases {
 public:
  NamedTensors adapt(NamedTensors weights) const override;
  NamedTensors adapt_from(NamedTensors weights, const WeightsOrigin& origin) const override;

 protected:
  using BackboneModel::BackboneModel;

  /// The names that other frameworks have for its forms. The tensors' shapes tell those apart.
  void set_architectures(std::string pattern) { architectures_ = std::move(pattern); }
  /// Weights that state the setting are refused unless its value matches `pattern`. They are also refused for
  /// any key of timm's `model_args` that the model has not named here.
  void require_setting(const std::string& key, const std::string& pattern) { settings_[key] = pattern; }
  /// For keys of timm's `model_args`.
  void require_arguments(const std::map<std::string, std::string>& patterns);

  /// Every weight of a convolution or a linear layer starts N(0, 0.02), and every bias at 0.
  void start_like_a_transformer();

 private:
  static std::map<std::string, std::string> usual_settings();

  std::string architectures_;
  std::map<std::string, std::string> settings_ = usual_settings();
};

}  // namespace zoo
