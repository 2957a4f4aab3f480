// Small helpers for writing messages.
#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace dtengine {

/// Streams every part into one string.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// "a, b, c", or "a, b and 7 more" when there are more than `most`.
std::string join(const std::vector<std::string>& items, size_t most = 24);

/// "did you mean 'x'?" if some of `known` are close to `word`; otherwise a list of them all.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

/// The shortest text that reads back as the same number.
std::string number_text(double number);

/// "0.1250", with that many decimals.
std::string fixed_text(double number, int decimals);

std::string lower_case(std::string_view text);

/// Whether it starts with a scheme, such as "https://".
bool is_address(std::string_view text);
/// An address as it may be shown and stored: without its user, password and query. Other text is unchanged.
std::string public_address(std::string_view address);
/// The same for each address within a message.
std::string without_secrets(std::string_view message);

}  // namespace dtengine
