#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "engine/report/chart.h"
#include "engine/report/sections.h"

namespace dtengine {
namespace {

std::string progress_text(const RunRecord& run) {
  const Json line = run.last_line("train");
  const int64_t step = run.result.value("step", line.value("step", int64_t{0}));
  const Json last = run.fact("last_step", nullptr);
  return last.is_null() ? std::to_string(step) : fmt::format("{} of {}", step, last.get<int64_t>());
}

/// From the result, which knows the direction and ties. A live run has none yet.
std::string best_text(const RunRecord& run) {
  const Json best = run.result.value("best", Json());
  const std::string monitor = run.fact("monitor", "");
  if (best.is_null() || monitor.empty()) return "-";
  return fmt::format("{} {} at step {}", monitor, short_number(number_in(best.at("metrics"), monitor)),
                     best.at("step").get<int64_t>());
}

}  // namespace

Html summary_section(const Runs& runs) {
  std::vector<std::string> scores;
  for (const RunRecord& run : runs) add_new_names(scores, run.main_scores());

  std::vector<std::vector<Html>> rows = {{"run", "status", "step", "epoch"}};
  rows.front().insert(rows.front().end(), scores.begin(), scores.end());
  rows.front().emplace_back("best");
  Html endings;
  for (size_t i = 0; i < runs.size(); ++i) {
    const RunRecord& run = runs[i];
    std::string status = run.result.value("status", "not finished");
    std::ranges::replace(status, '_', ' ');
    const double epoch = run.result.value("epoch", run.last_line("train").value("epoch", 0.0));
    std::vector<Html>& row =
        rows.emplace_back(std::vector<Html>{styled("span", "swatch " + color_class(i)) + run.name, status,
                                            progress_text(run), short_number(epoch)});
    const Json kept_step = run.result.value("weights_step", Json());
    const Json evaluation = run.evaluation_at(kept_step);
    for (const std::string& score : scores)
      row.push_back(tag("b", short_number(number_in(evaluation, score))));
    row.emplace_back(best_text(run));
    if (!kept_step.is_null()) {
      endings += tag("p", fmt::format("The scores and the final weights of {} are those of step {}, which "
                                      "validated best.",
                                      run.name, kept_step.dump()));
    }
    if (run.result.contains("reason")) {
      endings += tag("p", fmt::format("The callback '{}' stopped {}: {}", run.result.value("callback", ""),
                                      run.name, run.result.value("reason", "")));
    }
    if (run.result.contains("error"))
      endings += styled("pre", "error", run.name + ": " + run.result.at("error").get<std::string>());
  }
  return styled("div", "summary", table(rows)) + endings;
}

}  // namespace dtengine
