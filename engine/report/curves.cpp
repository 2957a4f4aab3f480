#include <cmath>

#include "engine/report/chart.h"
#include "engine/report/sections.h"

namespace dtengine {
namespace {

/// Scores first, then the rest of what training logs.
std::vector<std::string> charted_names(const Runs& runs) {
  std::vector<std::string> names = {"loss"};
  for (const RunRecord& run : runs) add_new_names(names, run.main_scores());
  add_new_names(names, {"lr"});
  for (const RunRecord& run : runs) {
    const Json line = run.last_line("train");
    for (const auto& [key, value] : line.items()) {
      if (key != "step" && key != "epoch" && key != "time") add_new_names(names, {key});
    }
  }
  return names;
}

void add_run(Chart& chart, const RunRecord& run, size_t color) {
  const size_t earlier_curves = chart.curves.size();
  for (const char* phase : {"train", "val"}) {
    Curve curve{.color = color, .is_validation = phase == std::string_view("val")};
    for (const Json& line : run.lines) {
      const Point point{.x = number_in(line, chart.x_name), .y = number_in(line, chart.title)};
      if (line.at("phase") == phase && std::isfinite(point.x + point.y)) curve.points.push_back(point);
    }
    if (!curve.points.empty()) chart.curves.push_back(std::move(curve));
  }
  if (chart.curves.size() == earlier_curves) return;

  if (const double end = number_in(run.fact("warmup_end", nullptr), chart.x_name); end > 0)
    chart.warmup_ends.push_back({color, end});
  for (const Json& attempt : run.attempts) {
    if (const double start = number_in(attempt, chart.x_name); start > 0)
      chart.uprights.push_back({color, start});
  }
  if (const double target = number_in(run.fact("targets", nullptr), chart.title); std::isfinite(target))
    chart.targets.push_back({color, target});
}

}  // namespace

Html curves_section(const Runs& runs) {
  Html figures;
  for (const std::string& name : charted_names(runs)) {
    // Steps do not compare between batch sizes.
    Chart chart{.title = name, .x_name = runs.size() == 1 ? "step" : "epoch"};
    for (size_t i = 0; i < runs.size(); ++i) add_run(chart, runs[i], i);
    if (!chart.curves.empty()) figures += draw(chart) + "\n";
  }
  if (figures.empty()) return tag("p", "Nothing has been logged yet.");
  return tag("p",
             "Lines with dots are validation, and plain ones training. The shaded part is the warmup, a "
             "dotted "
             "upright line a resume, and a dashed level line a target.") +
         styled("div", "charts", figures);
}

}  // namespace dtengine
