#include "engine/report/run_record.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>

#include "dtengine/error.h"
#include "dtengine/io/yaml.h"
#include "dtengine/text.h"
#include "engine/config/difference.h"
#include "engine/config/former_tables.h"
#include "engine/config/stored.h"
#include "engine/runlog/metrics_log.h"

namespace dtengine {
namespace {

/// For each of a config's paths, longest first, how the report spells it.
using Spellings = std::map<std::string, std::string, std::greater<>>;

Spellings relative_spellings(const Value& config) {
  const Value* written = config.find("output_dir");
  const fs::path folder = written != nullptr ? written->text : "";
  Spellings spellings;
  for (const fs::path& path : paths_in(config)) {
    // A list's or an annotation file's images are, by default, beside it.
    for (const fs::path& place : {path, path.parent_path()}) {
      if (!place.has_relative_path()) continue;
      const bool is_near = folder.is_absolute() && lies_within(folder, "/" / *std::next(place.begin()));
      spellings[place] = is_near ? place.lexically_relative(folder) : "..." / place.filename();
    }
  }
  return spellings;
}

void respell(Value& value, const Spellings& spellings) {
  if (spellings.contains(value.text)) value.text = spellings.at(value.text);
  for (Value& child : value.children) respell(child, spellings);
}

std::string respelt(std::string text, const Spellings& spellings) {
  for (const auto& [path, spelling] : spellings) {
    for (size_t at = 0; (at = text.find(path, at)) != std::string::npos; ++at) {
      if (at == 0 || std::string_view(" \n'(").find(text[at - 1]) != std::string_view::npos)
        text.replace(at, path.size(), spelling);
    }
  }
  return without_secrets(text);
}

std::vector<std::pair<std::string, std::string>> settings_in(const Value& config) {
  auto settings = flattened(config);
  std::erase_if(settings, [](const auto& setting) {
    return setting.first == "output_dir" || setting.second == "null" || setting.second == "[]" ||
           setting.second == "{}";
  });
  return settings;
}

void describe_recipe(RunRecord& run, const Value& config, const FreeKeys& free_keys) {
  // `--restart` moves a run aside to NAME.oldN. It is no fold of the runs that have taken its place.
  static const std::regex kMovedAside(R"(\.old\d+)");
  if (const std::string ending = fs::path(run.name).extension(); std::regex_match(ending, kMovedAside))
    run.recipe = ending + '\n';
  for (const auto& setting : settings_in(config)) {
    const std::string& key = setting.first;
    if (std::ranges::any_of(free_keys, [&](const std::string& free) { return is_within(key, free); }))
      continue;
    const std::string name = key.substr(key.rfind('.') + 1);
    // The seed of the run, the options by which every data set is divided, and any component's own `seed`.
    const bool is_of_trial = name == "seed" || name == "split_seed" || name == "fold";
    (is_of_trial ? run.trial : run.recipe) += concat(key, '=', setting.second, '\n');
  }
}

}  // namespace

RunRecord RunRecord::read(const RunFolder& folder, const FreeKeys& free_keys) {
  const std::string path = display_path(folder.path());
  if (!fs::is_regular_file(folder.config())) {
    throw InputError(path + " is not a run's folder, as it has no config.yaml; give a run's output_dir, " +
                     "such as runs/quickstart");
  }
  RunRecord run{.name = fs::canonical(folder.path()).filename().string(),
                .lines = read_metrics(folder.metrics())};
  const auto take = [](Json& part, const fs::path& file) {
    if (Json content = read_json_if_whole(file); content.type() == part.type()) part = std::move(content);
  };
  take(run.attempts, folder.attempts());
  take(run.result, folder.result());
  take(run.tables, folder.tables());
  write_in_table_views(run.tables);
  take(run.mistakes, folder.mistakes());
  take(run.training_samples, folder.training_samples());

  Problems ignored;
  Value config = parse_stored(read_config_text(folder.config()),
                              {.source = display_path(folder.config()), .line = 1}, ignored);
  describe_recipe(run, config, free_keys);
  for (const Value& section : config.children) run.sections.insert(section.key);
  const Spellings spellings = relative_spellings(config);
  respell(config, spellings);
  run.settings = settings_in(config);
  run.config = yaml_text(config);
  if (run.result.contains("error")) run.result["error"] = respelt(run.result["error"], spellings);
  return run;
}

Runs read_runs(const std::vector<RunFolder>& folders, const FreeKeys& free_keys) {
  Runs runs;
  for (const RunFolder& folder : folders) runs.push_back(RunRecord::read(folder, free_keys));
  const auto is_shared = [&](const RunRecord& run) {
    return std::ranges::count(runs, run.name, &RunRecord::name) > 1;
  };
  if (std::ranges::any_of(runs, is_shared)) {
    for (size_t i = 0; i < runs.size(); ++i) runs[i].name = short_path(display_path(folders[i].path()));
  }
  return runs;
}

void throw_changed_json(const Json::exception& error) {
  throw InputError(concat("a JSON file in a run's folder has been changed (", error.what(),
                          "); the report can do without attempts.json, tables.json, mistakes.json and "
                          "training_samples.json"));
}

bool RunRecord::has_finished() const {
  const std::string status = result.value("status", "");
  return status == "completed" || status == "target_reached" || status == "no_improvement" ||
         status == "stopped_by_callback";
}

Json RunRecord::fact(const char* key, const Json& otherwise) const {
  return attempts.empty() ? otherwise : attempts.back().value(key, otherwise);
}

Json RunRecord::last_line(const char* phase) const {
  for (size_t i = lines.size(); i-- > 0;) {
    if (lines[i].at("phase") == phase) return lines[i];
  }
  return Json::object();
}

Json RunRecord::evaluation_at(const Json& step) const {
  for (size_t i = lines.size(); i-- > 0;) {
    if (lines[i].at("phase") == "val" && (step.is_null() || lines[i].at("step") == step)) return lines[i];
  }
  return Json::object();
}

std::string RunRecord::class_name(int64_t label) const {
  const Json& names = mistakes.at("classes");
  return label >= 0 && label < std::ssize(names) ? names[label].get<std::string>() : std::to_string(label);
}

std::vector<std::string> RunRecord::main_scores() const {
  std::vector<std::string> names;
  for (const Json& score : fact("scores", Json::array())) {
    if (score.at("is_detail") == false) names.push_back(score.at("name"));
  }
  if (!attempts.empty()) return names;
  const Json line = last_line("val");
  for (const auto& [key, value] : line.items()) {
    if (value.is_number_float() && key != "epoch") names.push_back(key);
  }
  return names;
}

bool RunRecord::is_score(const std::string& key) const {
  if (attempts.empty()) return !is_reserved_metric_name(key);
  return std::ranges::any_of(fact("scores", Json::array()),
                             [&](const Json& score) { return score.at("name") == key; });
}

std::string short_path(const std::string& name) {
  const fs::path path = name;
  return path.is_absolute() ? (path.parent_path().filename() / path.filename()).string() : name;
}

double number_in(const Json& value) {
  return value.is_number() ? value.get<double>() : NAN;
}

double number_in(const Json& object, const std::string& key) {
  return object.contains(key) ? number_in(object.at(key)) : NAN;
}

void add_new_names(std::vector<std::string>& names, const std::vector<std::string>& more) {
  for (const std::string& name : more) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

}  // namespace dtengine
