// The sections from which a user decides: which threshold, which recipe, and which labels to look at again.
#include <spdlog/fmt/fmt.h>

#include <cmath>

#include "dtengine/text.h"
#include "engine/report/chart.h"
#include "engine/report/results.h"
#include "engine/report/sections.h"

namespace dtengine {
namespace {

std::string names_of(const RunGroup& group) {
  std::vector<std::string> names;
  for (const RunRecord* run : group) names.push_back(run->name);
  return join(names, 6);
}

Html confidence_chart(const std::string& name, const Json& figures, double best) {
  Chart chart{.title = name, .x_name = "confidence threshold"};
  Html key;
  for (size_t column = 0; column < figures.at("columns").size(); ++column) {
    Curve curve{.color = column, .is_validation = true, .points = points_of_column(figures, column)};
    if (!curve.points.empty()) chart.curves.push_back(std::move(curve));
    key += styled("span", "swatch " + color_class(column)) +
           figures.at("columns").at(column).get<std::string>() + " ";
  }
  if (std::isfinite(best)) chart.uprights.push_back({.color = chart.curves.size() - 1, .position = best});
  return chart.curves.empty() ? Html() : tag("p", key) + styled("div", "charts", draw(chart));
}

}  // namespace

std::vector<Point> points_of_column(const Json& figures, size_t column) {
  std::vector<Point> points;
  for (size_t row = 0; row < figures.at("rows").size(); ++row) {
    const Json position =
        Json::parse(figures.at("rows").at(row).get<std::string>(), nullptr, /*allow_exceptions=*/false);
    const Point point{number_in(position), number_in(figures.at("values").at(row).at(column))};
    if (std::isfinite(point.x + point.y)) points.push_back(point);
  }
  return points;
}

Html confidence_section(const RunRecord& run) {
  const Json evaluation = run.evaluation_at(run.tables.value("step", Json()));
  const double best = number_in(evaluation, "best_threshold");
  const Json tables = run.tables.value("tables", Json::object());
  Html charts;
  for (const auto& [name, figures] : tables.items()) {
    if (figures.at("view") == "by_confidence") charts += confidence_chart(name, figures, best);
  }
  if (!std::isfinite(best)) return charts;
  return tag("p", fmt::format("At step {}, the best threshold is {}. It is saved with the weights, and "
                              "predict takes it as its default.",
                              evaluation.at("step").get<int64_t>(), short_number(best))) +
         charts;
}

Html spreads_section(const Runs& runs) {
  Html tables;
  for (const RunGroup& group : groups_of(runs)) {
    const Json spreads = spreads_of(group);
    std::vector<std::vector<Html>> rows = {
        {"score", "mean", "standard deviation", "lowest", "highest", "finished runs"}};
    for (const std::string& score : group.front()->main_scores()) {
      if (!spreads.contains(score)) continue;
      std::vector<Html>& row = rows.emplace_back(1, score);
      for (const Json& figure : spreads.at(score)) row.emplace_back(short_number(number_in(figure)));
    }
    if (group.size() > 1 && rows.size() > 1) tables += tag("h3", names_of(group)) + table(rows);
  }
  return tables;
}

Html label_errors_section(const Runs& runs) {
  const std::vector<RunGroup> groups = groups_of(runs);
  Html tables;
  for (const RunGroup& group : groups) {
    std::vector<std::vector<Html>> rows = {{"image", "the given label's probability", "what the model says"}};
    for (const Json& error : label_errors_of(group))
      rows.push_back({error.at("image").get<std::string>(), short_number(error.at("label_score")),
                      error.at("caption").get<std::string>()});
    if (rows.size() > 1) tables += (groups.size() > 1 ? tag("h3", names_of(group)) : Html()) + table(rows);
  }
  if (tables.empty()) return {};
  return tag("p",
             "Validation images whose label the model disagrees with, likeliest first. To cover all images, "
             "report the runs of all folds together.") +
         tables;
}

}  // namespace dtengine
