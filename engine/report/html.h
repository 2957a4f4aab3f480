#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace dtengine {

/// Markup. Text becomes markup only by being escaped, so a class's or a file's name stays text.
class Html {
 public:
  using Attributes = std::initializer_list<std::pair<std::string_view, std::string>>;

  Html() = default;
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}

  /// For what is written in this program's source, and nothing else.
  static Html trusted(std::string_view markup);

  Html& operator+=(const Html& more);
  friend Html operator+(Html first, const Html& second) { return first += second; }

  bool empty() const { return markup_.empty(); }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

Html tag(std::string_view name, const Html& content = {}, Html::Attributes attributes = {});
/// An element of one of the style sheet's classes.
Html styled(std::string_view name, const std::string& style, const Html& content = {});
/// Its first row is the head.
Html table(const std::vector<std::vector<Html>>& rows);
/// A bar that is filled to `share`, and `text` beside it.
Html bar(double share, const std::string& text);

/// With four significant digits, or all of an integer's.
std::string short_number(double number);

}  // namespace dtengine
