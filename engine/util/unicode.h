// Text as different systems save and spell it.
#pragma once

#include <string>
#include <string_view>

namespace dtengine {

/// UTF-8 without a byte-order mark, from UTF-8, UTF-16 of either order, or else Windows-1252.
std::string as_utf8(std::string bytes);

/// These leave text that is not UTF-8 as it is. macOS decomposes file names, and most others do not.
std::string composed(std::string_view text);
std::string decomposed(std::string_view text);
std::string case_folded(std::string_view text);

/// Without case, blanks, ASCII punctuation and variant forms such as full-width letters: what is left when
/// one word has been typed in two ways.
std::string plain_word(std::string_view text);

/// Without accents and other marks.
std::string unmarked(std::string_view text);

/// With control characters, and bytes that are not UTF-8, spelt out, so that a terminal shows them and does
/// not act on them. Those in `layout` are kept. JSON keeps its meaning.
std::string printable(std::string_view text, std::string_view layout = {});

/// Without the blanks at its ends, no-break and zero-width ones included.
std::string_view trimmed(std::string_view text);

}  // namespace dtengine
