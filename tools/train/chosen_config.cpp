#include "tools/train/chosen_config.h"

#include <sstream>

#include "dtengine/io/unicode.h"
#include "dtengine/io/yaml.h"
#include "engine/config/compose.h"
#include "engine/config/stored.h"
#include "engine/experiment/model_choice.h"
#include "engine/runlog/run_folder.h"
#include "engine/util/prefix.h"
#include "tools/train/folder_listing.h"
#include "tools/train/recipe_choice.h"
#include "tools/train/shell_word.h"
#include "tools/train/split_options.h"

namespace dtengine {
namespace {

constexpr std::string_view kRequestMark = "# Chosen by: ";
constexpr std::string_view kNoteMark = "# - ";
constexpr std::string_view kTestMark = "# Test split: ";

/// Throws InputError.
Value tree_of_overrides(const TrainRequest& request) {
  // Only the run has the lists that an index refers to, so only the run reports mistakes.
  Problems reported_by_the_run;
  Value given = Value::map();
  apply_overrides(given, request.overrides, reported_by_the_run);
  expand_variables(given, reported_by_the_run);
  for (const auto& [is_flag_given, flag, key] : {std::tuple(request.size.has_value(), "--size", kImageSize),
                                                 {request.epochs.has_value(), "--epochs", "train.length"},
                                                 {!request.out.empty(), "--out", "output_dir"}}) {
    if (is_flag_given && find_key(given, key) != nullptr)
      throw InputError(concat(flag, " and '", key, "=' set the same key; remove one of them"));
  }
  return given;
}

fs::path output_folder(const TrainRequest& request) {
  if (!request.out.empty()) return fs::absolute(request.out).lexically_normal();
  if (find_key(tree_of_overrides(request), "output_dir") != nullptr)
    return read_config({.tree = Value::map()}, request.overrides).config.output_dir;
  std::string name;
  for (const fs::path& path : request.paths) {
    const fs::path whole = whole_path(path);
    name +=
        concat(name.empty() ? "" : "+", (is_folder(whole) ? whole : whole.parent_path()).filename().string());
  }
  return fs::current_path() / "runs" / name;
}

/// All of the request that the choice depends on.
std::string request_text(const TrainRequest& request) {
  std::string text = "dtengine train";
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) text += concat(flag, ' ', shell_word(value));
  };
  for (const fs::path& path : request.paths) add("", whole_path(path));
  add(" --task", request.reading.task);
  add(" --format", request.reading.format);
  add(" --model", request.model);
  if (request.size) add(" --size", concat(request.size->height, ',', request.size->width));
  if (request.epochs) add(" --epochs", number_text(*request.epochs));
  for (const std::string& assignment : request.overrides) {
    if (std::ranges::any_of(
            std::array{kTrainDataset, "data.val", kImageSize, "data.batch_size", "model", "weights", "task"},
            [&](const char* key) { return assignment.starts_with(key); }))
      add("", assignment);
  }
  return printable(without_secrets(text));
}

/// The order in which a reader expects the keys: the task, the model, the data, and then the rest.
Value assembled(const DataPlan& data, const Value& recipe) {
  Value config = Value::map({{"task", Value::string(data.task)}});
  for (const char* key : {"model", "weights"}) {
    if (recipe.find(key) != nullptr) config.set(key, {});
  }
  merge_at(config, kTrainDataset, data.train);
  if (data.val) merge_at(config, kValDataset, *data.val);
  for (const Value& entry : recipe.children) merge_at(config, entry.key, entry);
  return config;
}

void make_paths_absolute(Value& written, const Value& resolved) {
  if (written.is_scalar() && is_stored_path(resolved)) written.text = resolved.text;
  for (size_t i = 0; i < written.children.size(); ++i) {
    Value& child = written.children[i];
    if (const Value* own = resolved.find(written.is_map() ? child.key : std::to_string(i)))
      make_paths_absolute(child, *own);
  }
  if (written.is_scalar() && resolved.is_list() && resolved.children.size() == 1)
    make_paths_absolute(written, resolved.children.front());
}

}  // namespace

ChosenConfig ChosenConfig::choose(const TrainRequest& request) {
  const Value given = tree_of_overrides(request);
  const Registry registry = read_config({.tree = Value::map()}, request.overrides).registry;
  const DataPlan data = plan_data(request, given, registry);
  const RecipeChoice recipe = choose_recipe(Rules::read(share_folder() / "configs/recipes/rules.yaml"),
                                            request, given, data, registry);

  std::string text = concat(kRequestMark, request_text(request), '\n');
  for (const auto* notes : {&data.notes, &recipe.notes}) {
    for (const std::string& note : *notes) text += concat(kNoteMark, printable(note), '\n');
  }
  if (data.test) text += concat(kTestMark, printable(overrides_for_test(data, given)), '\n');
  return {request, text + yaml_text(assembled(data, recipe.config))};
}

std::optional<ChosenConfig> ChosenConfig::of_started_run(const TrainRequest& request) {
  const RunFolder folder(output_folder(request));
  if (!file_exists(folder.chosen_config()) || !is_folder(folder.checkpoints())) return std::nullopt;
  ChosenConfig stored(request, read_config_text(folder.chosen_config()));
  if (stored.comments(kRequestMark) != std::vector{request_text(request)}) return std::nullopt;
  return stored;
}

std::vector<std::string> ChosenConfig::comments(std::string_view mark) const {
  std::vector<std::string> found;
  std::istringstream lines(text_);
  for (std::string line; std::getline(lines, line) && line.starts_with('#');) {
    if (line.starts_with(mark)) found.push_back(line.substr(mark.size()));
  }
  return found;
}

std::vector<std::string> ChosenConfig::notes() const {
  return comments(kNoteMark);
}

std::string ChosenConfig::test_overrides() const {
  const std::vector<std::string> found = comments(kTestMark);
  return found.empty() ? "" : found.front();
}

ConfigSource ChosenConfig::source() const {
  ConfigSource source;
  const fs::path folder = output_folder(request_);
  source.tree = parse_yaml(yaml_text(Value::map({{"output_dir", Value::string(folder)}})) + text_,
                           {.source = "the chosen config", .folder = folder}, source.problems);
  return source;
}

ConfigDraft ChosenConfig::draft() const {
  ConfigSource chosen = source();
  const std::vector<std::string> overrides = with_validation_overrides(chosen.tree, request_.overrides);
  return read_training_config(std::move(chosen), overrides);
}

std::string ChosenConfig::standalone_text() const {
  ConfigDraft read = draft();
  for (const StartingPoint& point : starting_points(read)) {
    if (point.name.empty()) read.problems.take(point.model_key);  // The weights will name the model.
  }
  read.problems.throw_if_any();
  ConfigSource written = source();
  apply_overrides(written.tree, with_validation_overrides(written.tree, request_.overrides),
                  written.problems);
  expand_variables(written.tree, written.problems);
  make_paths_absolute(written.tree, read.config.resolved());
  std::string text;
  for (const std::string& note : notes()) text += concat("# ", note, '\n');
  return text + yaml_text(written.tree);
}

}  // namespace dtengine
