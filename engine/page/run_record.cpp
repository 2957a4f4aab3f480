#include "engine/page/run_record.h"

#include <algorithm>
#include <cmath>

#include "dtengine/error.h"
#include "engine/report/metrics_log.h"

namespace dtengine {

RunRecord RunRecord::read(const RunFolder& folder) {
  const std::string path = display_path(folder.path());
  if (!fs::is_regular_file(folder.config())) {
    throw InputError(path + " is not a run's folder, as it has no config.yaml; give a run's output_dir, " +
                     "such as runs/quickstart");
  }
  RunRecord run{.name = fs::canonical(folder.path()).filename().string(),
                .config = read_text(folder.config()),
                .lines = read_metrics(folder.metrics())};
  const auto take = [](Json& part, const fs::path& file) {
    if (Json content = read_json_if_whole(file); content.type() == part.type()) part = std::move(content);
  };
  take(run.attempts, folder.attempts());
  take(run.result, folder.result());
  take(run.tables, folder.tables());
  take(run.mistakes, folder.mistakes());
  return run;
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
