// Small helpers for writing messages.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace dtengine {

namespace detail {

/// Anything that can be streamed. Hiding its type keeps the code of a stream out of every message.
class TextPart {
 public:
  template <class T>
  explicit TextPart(const T& part)
      : part_(&part),
        write_([](std::ostream& stream, const void* any) { stream << *static_cast<const T*>(any); }) {}
  explicit TextPart(const char* text);
  explicit TextPart(std::ios_base& (*manipulator)(std::ios_base&));

  void write(std::ostream& stream) const { write_(stream, part_); }

 private:
  const void* part_;
  void (*write_)(std::ostream&, const void*);
};

std::string concat(std::initializer_list<TextPart> parts);

}  // namespace detail

/// Streams every part into one string.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return detail::concat({detail::TextPart(parts)...});
}

/// Joins the items as "a, b, c", or as "a, b and 7 more" when there are more than `most`.
std::string join(const std::vector<std::string>& items, size_t most = 24);

/// Returns "did you mean 'x'?" if some of `known` are close to `word`, and otherwise a list of them all.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

/// "1 box" or "2 boxes". Without a `plural`, the plural is `singular` with an s.
std::string counted(int64_t count, std::string_view singular, std::string_view plural = {});

/// The class's name, or its number if it has none: a model may have more outputs than the data has classes.
std::string class_name_of(int64_t label, const std::vector<std::string>& class_names);

/// The shortest text that reads back as the same number.
std::string number_text(double number);

/// The number with that many decimals, such as "0.1250".
std::string fixed_text(double number, int decimals);

std::string lower_case(std::string_view text);

/// Whether the text is a URL: it starts with a scheme, such as "https://".
bool is_address(std::string_view text);
/// A URL as it may be shown and stored: without its user, password and query. Other text is unchanged.
std::string public_address(std::string_view address);
/// Applies `public_address` to each URL within a message.
std::string without_secrets(std::string_view message);

}  // namespace dtengine
#pragma GCC visibility pop
