// What the user means by `--model`, and where it goes in a recipe.
#pragma once

#include "tools/train/rules.h"

namespace dtengine {

struct NamedModel {
  std::string name;  ///< The component's name.
  Value options;     ///< The name and the options that a config must state. Null if the weights state them.
  std::string weights;       ///< An absolute path or a URL. Empty for a model that starts from scratch.
  bool is_backbone = false;  ///< Whether a detector or a segmenter can be built on it.

  std::string description() const;
};

/// `word` is a model's name, an architecture's name such as "resnet50", or weights. A name stands for the
/// weights that `pretrained` lists for it. Throws InputError.
NamedModel find_model(const std::string& word, const std::map<std::string, std::string>& pretrained,
                      const Registry& registry);

/// Whether the pretrained weights that the name `word` stands for still fit under the overrides `given`. They
/// do not if the user sets the weights, or an option that changes the model's tensors.
bool keeps_pretrained_weights(const std::string& word, const Value& given, bool may_be_backbone,
                              const Registry& registry);

/// Makes `model` the backbone of the recipe's model.
void use_as_backbone(Value& recipe, const NamedModel& model);
/// Makes `model` the recipe's model. A model without weights keeps the recipe's backbone, if it takes one.
void use_as_model(Value& recipe, const NamedModel& model, const Registry& registry);

}  // namespace dtengine
