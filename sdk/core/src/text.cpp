#include "dtengine/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <iomanip>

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

constexpr std::string_view kAfterScheme = "://";

/// How much of what follows the scheme is a user and a password. People leave '/', '?' and '@' in a password
/// unescaped, so once there seems to be one, it is taken to reach as far as it can.
size_t credentials_length(std::string_view rest) {
  const size_t first_at = rest.find('@');
  if (first_at == std::string_view::npos) return 0;
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const size_t colon = authority.starts_with('[') ? std::string_view::npos : authority.find(':');
  const bool has_password =
      colon < first_at && authority.find_first_not_of("0123456789", colon + 1) != std::string_view::npos;
  if (has_password) return rest.rfind('@', rest.find('?', first_at)) + 1;
  return first_at < authority.size() ? authority.rfind('@') + 1 : 0;
}

std::string public_part(std::string_view rest) {
  rest.remove_prefix(credentials_length(rest));
  return std::string(rest.substr(0, rest.find('?')));
}

}  // namespace

namespace detail {

TextPart::TextPart(const char* text)
    : part_(text),
      write_([](std::ostream& stream, const void* any) { stream << static_cast<const char*>(any); }) {}

TextPart::TextPart(std::ios_base& (*manipulator)(std::ios_base&))
    : part_(reinterpret_cast<const void*>(manipulator)), write_([](std::ostream& stream, const void* any) {
        stream << reinterpret_cast<decltype(manipulator)>(const_cast<void*>(any));
      }) {}

std::string concat(std::initializer_list<TextPart> parts) {
  std::ostringstream stream;
  for (const TextPart& part : parts) part.write(stream);
  return stream.str();
}

}  // namespace detail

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

std::string counted(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return concat("1 ", singular);
  return plural.empty() ? concat(count, ' ', singular, 's') : concat(count, ' ', plural);
}

std::string class_name_of(int64_t label, const std::vector<std::string>& class_names) {
  return label >= 0 && label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
}

std::string number_text(double number) {
  std::array<char, 400> buffer{};
  const double size = std::abs(number);
  // PyYAML reads 1e-04 as text, so ordinary magnitudes are spelt out.
  const auto format =
      size == 0 || (size >= 1e-12 && size < 1e16) ? std::chars_format::fixed : std::chars_format::general;
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format).ptr};
}

std::string fixed_text(double number, int decimals) {
  return concat(std::fixed, std::setprecision(decimals), number);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

bool is_address(std::string_view text) {
  const size_t end = text.find(kAfterScheme);
  return end != std::string_view::npos && text.find_first_of("/ ") == end + 1;
}

std::string public_address(std::string_view address) {
  if (!is_address(address)) return std::string(address);
  const size_t start = address.find(kAfterScheme) + kAfterScheme.size();
  return std::string(address.substr(0, start)) + public_part(address.substr(start));
}

std::string without_secrets(std::string_view message) {
  std::string text;
  for (size_t start = 0; (start = message.find(kAfterScheme)) != std::string_view::npos;) {
    start += kAfterScheme.size();
    const size_t end = std::min(message.find_first_of(" \t\n", start), message.size());
    text.append(message.substr(0, start)).append(public_part(message.substr(start, end - start)));
    message.remove_prefix(end);
  }
  return text.append(message);
}

}  // namespace dtengine
