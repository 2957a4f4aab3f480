#include "tools/train/split_options.h"

#include "dtengine/io/json.h"
#include "dtengine/io/yaml.h"
#include "engine/config/compose.h"
#include "engine/experiment/config.h"
#include "tools/train/shell_word.h"

namespace dtengine {
namespace {

/// Such an option must not take images out of a split that is to be scored whole.
bool chooses_samples(const std::string& name) {
  DivisionOptions options;
  Schema schema;
  options.declare(schema);
  return name == "group_column" || name == "skip_empty" ||
         std::ranges::count(schema.options(), name, &Option::name) > 0;
}

bool are_equal_or_absent(const Value* first, const Value* second) {
  return first == nullptr || second == nullptr ? first == second : yaml_text(*first) == yaml_text(*second);
}

/// `key` follows that of a data set, as in ".unannotated" or ".datasets.0.unannotated".
bool serves_validation_too(const Value& config, const std::string& key) {
  const size_t dot = key.rfind('.');
  const Value* train = find_key(config, kTrainDataset + key.substr(0, dot));
  const Value* val = find_key(config, kValDataset + key.substr(0, dot));
  if (train == nullptr || val == nullptr) return false;
  const std::string option = key.substr(dot + 1);
  // A data set that is divided must be divided alike on both sides.
  if (chooses_samples(option)) return dot > 0 && are_equal_or_absent(train, val);
  return option != "name" && are_equal_or_absent(train->find("name"), val->find("name")) &&
         are_equal_or_absent(train->find(option), val->find(option));
}

}  // namespace

std::vector<std::string> with_validation_overrides(const Value& config,
                                                   const std::vector<std::string>& overrides) {
  const std::string training = kTrainDataset;
  std::vector<std::string> all;
  for (const std::string& assignment : overrides) {
    if (!assignment.starts_with(training + '.')) continue;
    const std::string rest = assignment.substr(training.size());
    if (serves_validation_too(config, rest.substr(0, rest.find('=')))) all.push_back(kValDataset + rest);
  }
  all.insert(all.end(), overrides.begin(), overrides.end());
  return all;
}

std::string overrides_for_test(const DataPlan& data, const Value& given) {
  Value val = data.val ? *data.val : data.train;
  Value changes = data.test.value_or(val);
  if (const Value* own = data.val ? nullptr : find_key(given, kTrainDataset)) {
    for (const Value& option : own->children) {
      if (chooses_samples(option.key)) val.set(option.key, option);
    }
  }
  for (const Value& option : val.children) {
    if (changes.find(option.key) == nullptr) changes.set(option.key, {});
  }
  std::string text;
  for (const Value& option : changes.children) {
    const Value* before = val.find(option.key);
    if (before != nullptr && json_of(*before) == json_of(option)) continue;
    const bool is_plain = option.is_scalar() && shell_word(option.text) == option.text;
    text += concat(text.empty() ? "" : " ",
                   shell_word(concat(child_key(kValDataset, option.key), '=',
                                     is_plain ? option.text : json_text(json_of(option)))));
  }
  return text;
}

}  // namespace dtengine
