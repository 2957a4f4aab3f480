#include "dtengine/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace dtengine {
namespace {

/// Edits from one word to the other, where swapping two neighbours is one edit.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t replaced = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, replaced});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[from.size()][to.size()];
}

bool one_contains_the_other(const std::string& first, const std::string& second) {
  return std::min(first.size(), second.size()) >= 3 &&
         (first.find(second) != std::string::npos || second.find(first) != std::string::npos);
}

}  // namespace

std::string join(const std::vector<std::string>& items, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most); ++i) text += (i == 0 ? "" : ", ") + items[i];
  return items.size() > most ? concat(text, " and ", items.size() - most, " more") : text;
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "there is nothing to choose from";
  const std::string typed = lower_case(word.substr(0, 100));
  const size_t tolerance = (typed.size() + 1) / 3;

  std::vector<std::string> nearest;
  size_t least = tolerance + 1;
  for (const std::string& name : known) {
    const std::string candidate = lower_case(name);
    size_t distance = edit_distance(typed, candidate);
    if (one_contains_the_other(typed, candidate))
      distance = std::min(distance, tolerance + 1);
    else if (distance > tolerance)
      continue;
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least) nearest.push_back(name);
  }
  if (nearest.empty() || nearest.size() > 3) return "choose from " + join(known);

  std::string text;
  for (const std::string& name : nearest) text += concat(text.empty() ? "'" : " or '", name, "'");
  return "did you mean " + text + "?";
}

std::string number_text(double number) {
  std::array<char, 400> buffer{};
  const double size = std::abs(number);
  // PyYAML reads 1e-04 as text, so ordinary magnitudes are spelt out.
  const auto format =
      size == 0 || (size >= 1e-12 && size < 1e16) ? std::chars_format::fixed : std::chars_format::general;
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format).ptr};
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

}  // namespace dtengine
