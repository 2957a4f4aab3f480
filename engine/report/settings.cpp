#include <algorithm>
#include <map>

#include "engine/config/difference.h"
#include "engine/config/yaml.h"
#include "engine/report/sections.h"

namespace dtengine {
namespace {

/// The config's keys that have a value, and the versions and the hardware.
std::vector<std::pair<std::string, std::string>> settings_of(const RunRecord& run) {
  Problems ignored;
  auto settings =
      flattened(parse_yaml(run.config, {.source = run.name + "/config.yaml", .line = 1}, ignored));
  std::erase_if(settings, [](const auto& setting) {
    return setting.first == "output_dir" || setting.second == "null" || setting.second == "[]" ||
           setting.second == "{}";
  });
  const Json versions = run.fact("versions", Json::object());
  for (const auto& [name, version] : versions.items()) settings.emplace_back(name, version);
  settings.emplace_back("hardware", run.fact("hardware", ""));
  return settings;
}

}  // namespace

Html differences_section(const Runs& runs) {
  if (runs.size() == 1) return {};
  std::map<std::string, std::vector<std::string>> values;
  std::vector<std::vector<Html>> rows = {{"key"}};
  for (size_t i = 0; i < runs.size(); ++i) {
    rows.front().emplace_back(runs[i].name);
    for (const auto& [key, value] : settings_of(runs[i]))
      values.try_emplace(key, runs.size(), "-").first->second[i] = value;
  }
  for (const auto& [key, own] : values) {
    if (std::ranges::count(own, own.front()) == std::ssize(own)) continue;
    std::vector<Html>& row = rows.emplace_back(1, tag("code", key));
    row.insert(row.end(), own.begin(), own.end());
  }
  return rows.size() == 1 ? tag("p", "Only in output_dir.") : table(rows);
}

Html settings_section(const RunRecord& run) {
  std::vector<std::vector<Html>> rows(2);
  const Json versions = run.fact("versions", Json::object());
  for (const auto& [name, version] : versions.items()) {
    rows[0].emplace_back(name);
    rows[1].emplace_back(version.get<std::string>());
  }
  rows[0].emplace_back("hardware");
  rows[1].emplace_back(run.fact("hardware", "-").get<std::string>());
  return table(rows) + tag("details", tag("summary", "config.yaml") + tag("pre", run.config));
}

}  // namespace dtengine
