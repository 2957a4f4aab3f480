#include "engine/report/results.h"
#include "engine/report/sections.h"

namespace dtengine {

Html differences_section(const Runs& runs) {
  if (runs.size() == 1) return {};
  std::vector<std::vector<Html>> rows = {{"key"}};
  for (const RunRecord& run : runs) rows.front().emplace_back(run.name);
  for (const auto& [key, own] : differing_settings(runs)) {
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
