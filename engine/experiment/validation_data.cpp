#include "engine/experiment/validation_data.h"

#include <spdlog/spdlog.h>

#include "engine/config/compose.h"
#include "engine/config/option_text.h"
#include "engine/data/division.h"
#include "engine/data/shared_options.h"

namespace dtengine {
namespace {

/// Whether the same options give training's part under data.train, and the rest under data.val.
bool is_divided_by_role(const ConfigDraft& draft) {
  const auto names_samples = [](const std::optional<std::string>& split) {
    return split == "all" || part_named(split);
  };
  const DivisionOptions& division = draft.config.data.train.dataset.shared().division;
  if (division.divides()) return !names_samples(division.split);
  // A data set that declares these options itself is taken to mean the same by them.
  const auto key = [](const char* option) { return child_key(kTrainDataset, option); };
  return (draft.is_given(key("val_share")) || draft.is_given(key("folds"))) &&
         !(draft.is_given(key("split")) && names_samples(find_key(draft.tree, key("split"))->text));
}

}  // namespace

bool leaves_validation_open(const ConfigDraft& draft) {
  const Value* val = find_key(draft.tree, "data.val");
  return draft.config.data.val.dataset.name().empty() &&
         (val == nullptr || (!val->is_null() && val->find("dataset") == nullptr));
}

void derive_divided_validation(ConfigDraft& draft) {
  DataOptions& data = draft.config.data;
  if (data.train.dataset.is_valid() && is_divided_by_role(draft) &&
      find_key(draft.tree, kValDataset) == nullptr)
    data.val.dataset = data.train.dataset;
}

void derive_validation_data(ConfigDraft& draft, const DatasetInfo& training) {
  Component<Dataset>& train = draft.config.data.train.dataset;
  Component<Dataset>& val = draft.config.data.val.dataset;
  if (training.has_validation_split && leaves_validation_open(draft)) {
    spdlog::info("data.val is the validation split of the training data set");
    val = train;
  }
  std::vector<std::string> inherited = inherited_options(train, draft.registry);
  for (const auto& [name, text] : training.settled_options) {
    draft.derive_option(kTrainDataset, train, name, value_of_option_text(text, train.name()));
    inherited.push_back(name);
  }
  if (!val.is_valid() || val.name() != train.name()) return;
  const Value of_training = train.write();
  const Value of_validation = val.write();
  for (const std::string& name : inherited) {
    const Value* own = of_validation.find(name);
    if (own != nullptr && !own->is_scalar() && own->children.empty())
      draft.derive_option(kValDataset, val, name, *of_training.find(name));
  }
}

}  // namespace dtengine
