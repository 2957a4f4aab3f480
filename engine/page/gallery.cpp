#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <map>

#include "engine/page/sections.h"

namespace dtengine {
namespace {

constexpr size_t kMostNamedBoxes = 12;  // With more, names would hide the picture. Hovering still shows them.

Html box_shape(const RunRecord& run, const Json& mark, double text_size, bool is_named) {
  const auto [left, top, right, bottom] = mark.at("box").get<std::array<double, 4>>();
  const std::string name = run.class_name(mark.at("label"));
  const std::string verdict = mark.at("verdict");
  Html shape = tag("rect", tag("title", name + ", " + verdict),
                   {{"x", short_number(left)},
                    {"y", short_number(top)},
                    {"width", short_number(std::max(right - left, 0.0))},
                    {"height", short_number(std::max(bottom - top, 0.0))}});
  if (is_named && verdict != "found") {
    shape += tag("text", name,
                 {{"x", short_number(std::max(left, 0.0) + (text_size / 4))},
                  {"y", short_number(std::max(top, 0.0) + text_size)},
                  {"font-size", short_number(text_size)}});
  }
  return styled("g", verdict, shape);
}

/// Boxes and their names are drawn over the picture, so that any script can be read.
Html marked_picture(const RunRecord& run, const Json& sample) {
  if (!sample.contains("picture")) return {};
  const auto [height, width] = sample.at("size").get<std::array<int, 2>>();
  Html shapes = tag("image", {},
                    {{"href", sample.at("picture")},
                     {"width", std::to_string(width)},
                     {"height", std::to_string(height)},
                     {"class", std::max(height, width) <= 96 ? "coarse" : ""}});
  const bool is_named = sample.at("badness") <= kMostNamedBoxes;
  for (const Json& mark : sample.value("boxes", Json::array()))
    shapes += box_shape(run, mark, std::max(height / 18.0, width / 24.0), is_named);
  return tag("svg", shapes, {{"viewBox", fmt::format("0 0 {} {}", width, height)}, {"role", "img"}});
}

Html what_went_wrong(const RunRecord& run, const Json& sample) {
  if (!sample.contains("boxes")) {
    return tag("b", run.class_name(sample.at("label"))) + " taken for " +
           tag("b", run.class_name(sample.at("guess"))) +
           fmt::format(" ({:.2f})", sample.at("score").get<double>());
  }
  std::map<std::string, int> counts;
  for (const Json& mark : sample.at("boxes")) ++counts[mark.at("verdict")];
  return fmt::format("{} missed, {} spurious, {} found", counts["missed"], counts["spurious"],
                     counts["found"]);
}

}  // namespace

Html gallery_section(const RunRecord& run) {
  const Json worst = run.mistakes.value("worst", Json::array());
  if (worst.empty()) return {};
  Html figures;
  for (const Json& sample : worst) {
    const std::string name = short_path(sample.at("name"));
    const Html source = tag("small", name, {{"title", name}});
    figures +=
        tag("figure", marked_picture(run, sample) + tag("figcaption", what_went_wrong(run, sample) + source));
  }
  if (!worst.front().contains("boxes")) {
    return tag("p", "The validation images whose true class got the least probability.") +
           styled("div", "gallery", figures);
  }
  Html key = "The validation images with the most errors, at a score of 0.5 and an overlap of 0.5:";
  for (const std::string verdict : {"missed", "spurious", "found"})
    key += Html(" ") + styled("span", "swatch " + verdict) + verdict;
  return tag("p", key) + styled("div", "gallery wide", figures);
}

}  // namespace dtengine
