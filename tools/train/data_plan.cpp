#include "tools/train/data_plan.h"

#include "dtengine/io/files.h"
#include "engine/config/compose.h"
#include "engine/config/option_text.h"
#include "engine/experiment/config.h"
#include "tools/train/open_data.h"
#include "tools/train/remove_key.h"

namespace dtengine {
namespace {

/// A fifth of the images, but less of a large data set, where a few thousand give a steady score.
double held_out_share(int64_t images) {
  constexpr int64_t kEnough = 2000;
  if (images >= 20 * kEnough) return 0.05;
  return images >= 10 * kEnough ? 0.1 : 0.2;
}

/// The overrides for one of several parts alone, whose own options are under `key`.
std::vector<std::string> overrides_of_part(const std::vector<std::string>& overrides,
                                           const std::string& key) {
  std::vector<std::string> own;
  for (const std::string& assignment : overrides) {
    if (assignment.starts_with(key + '.') || assignment.starts_with(key + '=')) {
      own.push_back(kTrainDataset + assignment.substr(key.size()));
    } else if (!assignment.starts_with(kTrainDataset)) {
      own.push_back(assignment);
    }
  }
  return own;
}

/// One of the request's paths.
struct DataPart {
  DataChoice choice;
  std::string validation;          ///< How the notes describe the validation data.
  std::optional<double> held_out;  ///< The share of the images that the plan holds out.
};

bool user_divides(const Value& given) {
  return find_key(given, child_key(kTrainDataset, "val_share")) != nullptr ||
         find_key(given, child_key(kTrainDataset, "folds")) != nullptr;
}

void choose_validation(DataPart& part, const DatasetInfo& info, const Value& given) {
  FoundDataset& found = part.choice.found;
  const Value* val = find_key(given, "data.val");
  const Value* val_dataset = find_key(given, kValDataset);
  const bool user_names_it =
      (val != nullptr && val->is_null()) ||
      (val_dataset != nullptr && (val_dataset->is_null() || component_name(*val_dataset) != nullptr));
  if (user_divides(given) || user_names_it) {
    found.val.reset();
    part.validation = "is as the command line says";
  } else if (found.val || info.has_validation_split) {
    part.validation = "is the data's own split";
  } else if (info.is_divisible) {
    const double share = held_out_share(info.size);
    found.train.set("val_share", Value::number(share));
    part.held_out = share;
    part.validation =
        concat("is ", 100 * share, "% of these images, held out, since the data has no validation split");
  } else {
    part.validation = "is missing, since the data has no validation split and cannot be divided";
  }
}

/// A reading may name the groups that it has found, which only data that is divided has a use for.
void settle_groups(DataPart& part, const DatasetInfo& info, const Value& given) {
  Value& train = part.choice.found.train;
  const Value* groups = train.find(info.group_option);
  if (groups == nullptr) return;
  if (part.held_out || user_divides(given)) {
    part.validation += concat(". Images with the same ", groups->text, " stay on one side");
  } else {
    remove_key(train, info.group_option);
  }
}

/// The engine gives the validation data what the training data has settled, but not within `concat`.
void pass_on_settled_options(FoundDataset& found, const DatasetInfo& training) {
  const auto pass_to = [&](Value& split) {
    if (*component_name(split) != *component_name(found.train)) return;
    for (const auto& [option, text] : training.settled_options) {
      if (split.find(option) == nullptr) split.set(option, value_of_option_text(text, "the data"));
    }
  };
  if (found.val) pass_to(*found.val);
  if (found.test) pass_to(*found.test);
}

std::vector<DataPart> choose_parts(const TrainRequest& request, const Value& given,
                                   const Registry& registry) {
  ReadingFlags flags = request.reading;
  if (const Value* task = given.find("task");
      flags.task.empty() && task != nullptr && component_name(*task) != nullptr)
    flags.task = *component_name(*task);
  std::vector<DataPart> parts;
  for (const fs::path& path : request.paths) {
    const DataChoice& choice = parts.emplace_back(choose_reading(path, flags, registry)).choice;
    if (const std::string& first = parts.front().choice.found.task; choice.found.task != first) {
      throw InputError(concat(display_path(request.paths.front()), " has data for ", first, ", but ",
                              display_path(path), " for ", choice.found.task,
                              "; give one --task that suits both, or train on each alone"));
    }
  }
  return parts;
}

Value concatenation(std::vector<Value> datasets) {
  return Value::map({{"name", Value::string("concat")}, {"datasets", Value::list(std::move(datasets))}});
}

/// Opens the part, chooses its validation data, and adds its note.
OpenData plan_part(DataPart& part, const fs::path& path, const std::string& key, const TrainRequest& request,
                   const Value& given, std::vector<std::string>& notes) {
  FoundDataset& found = part.choice.found;
  // The user's groups replace those that were found.
  for (const std::string& option : {child_key(key, "group_column"), child_key(key, "group_pattern"),
                                    child_key(kTrainDataset, "group_pattern")}) {
    if (find_key(given, option) != nullptr) remove_key(found.train, "group_column");
  }
  OpenData data = open_to_measure(found.train, overrides_of_part(request.overrides, key), key);
  const DatasetInfo& info = data.source->info();
  choose_validation(part, info, given);
  settle_groups(part, info, given);
  notes.push_back(concat("data: ", display_path(path), " has ", counted(info.size, "training image"), ", as ",
                         found.description, ". The validation data ", part.validation,
                         found.test ? ". The test split takes no part in training" : ""));
  return data;
}

/// Gives the plan the data sets that join the parts.
void join_parts(const std::vector<DataPart>& parts, const Value& given, DataPlan& plan) {
  std::vector<Value> trains;
  std::vector<Value> vals;
  std::vector<Value> tests;
  for (const DataPart& part : parts) {
    const FoundDataset& found = part.choice.found;
    trains.push_back(found.train);
    vals.push_back(found.val.value_or(found.train));
    if (found.test) tests.push_back(*found.test);
  }
  plan.train = concatenation(std::move(trains));
  if (!user_divides(given)) plan.val = concatenation(std::move(vals));
  if (!tests.empty()) plan.test = concatenation(std::move(tests));
}

}  // namespace

DataPlan plan_data(const TrainRequest& request, const Value& given, const Registry& registry) {
  std::vector<DataPart> parts = choose_parts(request, given, registry);
  const DataPart& first = parts.front();
  DataPlan plan{.task = first.choice.found.task};
  const bool is_single = parts.size() == 1;
  OpenData data;
  if (is_single) {
    data = plan_part(parts.front(), request.paths.front(), kTrainDataset, request, given, plan.notes);
    plan.train = first.choice.found.train;
    plan.val = first.choice.found.val;
    plan.test = first.choice.found.test;
  } else {
    for (size_t i = 0; i < parts.size(); ++i) {
      data = plan_part(parts[i], request.paths[i], concat(kTrainDataset, ".datasets.", i), request, given,
                       plan.notes);
      pass_on_settled_options(parts[i].choice.found, data.source->info());
    }
    join_parts(parts, given, plan);
    data = open_to_measure(plan.train, request.overrides, concat(kTrainDataset, ".datasets.N"));
  }
  plan.facts = measure_training(data, is_single ? first.held_out : std::nullopt, plan.task, given, registry);
  std::string task = concat("task: ", plan.task, ", with ", counted(plan.facts.classes, "class", "classes"),
                            ": ", join(data.source->info().class_names, 8));
  if (is_single && !first.choice.other_tasks.empty())
    task += concat(". The data also serves --task ", join(first.choice.other_tasks));
  plan.notes.push_back(std::move(task));
  return plan;
}

}  // namespace dtengine
