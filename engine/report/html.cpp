#include "engine/report/html.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>

namespace dtengine {

Html::Html(std::string_view text) {
  for (const char letter : text) {
    if (std::string_view("<>&\"'").find(letter) == std::string_view::npos) {
      markup_ += letter;
    } else {
      markup_ += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
}

Html Html::trusted(std::string_view markup) {
  Html html;
  html.markup_ = markup;
  return html;
}

Html& Html::operator+=(const Html& more) {
  markup_ += more.markup_;
  return *this;
}

Html tag(std::string_view name, const Html& content, Html::Attributes attributes) {
  std::string start(name);
  for (const auto& [key, value] : attributes) start += fmt::format(R"( {}="{}")", key, Html(value).markup());
  return Html::trusted(fmt::format("<{}>{}</{}>", start, content.markup(), name));
}

Html styled(std::string_view name, const std::string& style, const Html& content) {
  return tag(name, content, {{"class", style}});
}

Html table(const std::vector<std::vector<Html>>& rows) {
  Html lines;
  for (const std::vector<Html>& row : rows) {
    Html cells;
    for (const Html& cell : row) cells += tag(lines.empty() ? "th" : "td", cell);
    lines += tag("tr", cells) + "\n";
  }
  return styled("div", "scrolls", tag("table", lines));
}

Html bar(double share, const std::string& text) {
  const double percent = std::isfinite(share) ? 100 * std::clamp(share, 0.0, 1.0) : 0;
  return styled("span", "bar", tag("i", {}, {{"style", fmt::format("width:{:.1f}%", percent)}})) + text;
}

std::string short_number(double number) {
  if (std::isnan(number)) return "-";
  const bool is_whole = number == std::floor(number) || std::abs(number) >= 1000;
  return is_whole && std::abs(number) < 1e12 ? fmt::format("{:.0f}", number + 0.0)
                                             : fmt::format("{:.4g}", number);
}

}  // namespace dtengine
