#pragma once

#include <memory>
#include <vector>

#include "dtengine/model.h"

namespace dtengine {

/// A classifier cut down to its feature maps. It reaches what the classifier's levels name as their modules.
class Backbone {
 public:
  /// Builds `component` and loads its weights. It keeps the levels up to `most_stride`, and at least one;
  /// later levels and the head are removed. Throws InputError if the model has no feature maps.
  Backbone(const Component<Model>& component, const ModelContext& context, int64_t most_stride = INT64_MAX);

  /// To be registered with the owner.
  const std::shared_ptr<Model>& model() const { return model_; }
  const std::vector<FeatureLevel>& levels() const { return levels_; }
  bool weights_loaded() const { return weights_loaded_; }

  /// Keeps the last level at the resolution of the one before, as far as its convolutions decide that.
  void remove_last_stride();
  void freeze_norms() const;
  /// The parameters of the first `count` levels are not trained.
  void freeze_levels(size_t count) const;
  /// Adds what it needs on several ranks to the `traits` of an owner that has it under `name`.
  void add_traits(ModelTraits& traits, const std::string& name) const;

  std::vector<at::Tensor> forward(const at::Tensor& pixels) const {
    return model_->features(pixels, levels_.size());
  }

 private:
  std::shared_ptr<Model> model_;
  bool weights_loaded_;
  std::vector<FeatureLevel> levels_;
};

}  // namespace dtengine
