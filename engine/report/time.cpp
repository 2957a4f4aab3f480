#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "engine/report/sections.h"
#include "engine/runlog/console.h"

namespace dtengine {
namespace {

Html time_table(const RunRecord& run) {
  Json seconds = Json::object();
  double total = 0;
  double rest = 0;
  for (const Json& attempt : run.attempts) {
    total += attempt.at("seconds").get<double>();
    rest += attempt.at("seconds").get<double>();
    for (const auto& [activity, own] : attempt.at("seconds_in").items()) {
      seconds[activity] = seconds.value(activity, 0.0) + own.get<double>();
      rest -= own.get<double>();
    }
  }
  seconds["setting up, and the rest"] = std::max(rest, 0.0);

  const size_t starts = run.attempts.size();
  std::vector<std::vector<Html>> rows = {
      {starts == 1 ? "in all" : fmt::format("in all, over {} starts", starts), duration_text(total), ""}};
  for (const auto& [activity, own] : seconds.items()) {
    std::string words = activity;
    std::ranges::replace(words, '_', ' ');
    const double share = own.get<double>() / total;
    rows.push_back({words, duration_text(own), bar(share, fmt::format("{:.0f}%", 100 * share))});
  }
  return table(rows);
}

}  // namespace

Html time_section(const Runs& runs) {
  Html tables;
  for (const RunRecord& run : runs) {
    if (run.attempts.empty()) continue;
    tables += tag("div", (runs.size() > 1 ? tag("h3", run.name) : Html()) + time_table(run));
  }
  return tables.empty() ? Html() : styled("div", "side-by-side", tables);
}

}  // namespace dtengine
