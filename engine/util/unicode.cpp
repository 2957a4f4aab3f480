#include "engine/util/unicode.h"

#include <simdjson.h>
#include <spdlog/fmt/fmt.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace dtengine {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

void append(std::string& text, int32_t code_point) {
  std::array<uint8_t, 4> bytes{};
  const auto length =
      utf8proc_encode_char(utf8proc_codepoint_valid(code_point) ? code_point : 0xFFFD, bytes.data());
  text.append(bytes.begin(), bytes.begin() + length);
}

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](size_t at) {
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return is_big_endian ? (first << 8) | second : (second << 8) | first;
  };
  std::string text;
  text.reserve(bytes.size() / 2);
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    int32_t code_point = unit(at);
    if ((code_point & 0xFC00) == 0xD800 && at + 3 < bytes.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code_point = 0x10000 + ((code_point & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append(text, code_point);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // It differs from the first 256 code points only here, from 0x80 on.
  constexpr std::u16string_view kOwn = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
  std::string text;
  for (const char letter : bytes) {
    const auto byte = static_cast<uint8_t>(letter);
    append(text, byte >= 0x80 && byte < 0xA0 ? kOwn[byte - 0x80] : byte);
  }
  return text;
}

std::string mapped(std::string_view text, int options) {
  uint8_t* result = nullptr;
  const auto length = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &result,
                                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | options));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(result, &std::free);
  return length < 0 ? std::string(text) : std::string(result, result + length);
}

}  // namespace

std::string as_utf8(std::string bytes) {
  // Without a mark, UTF-16 shows by the zero bytes of its ASCII characters.
  const size_t zero = std::string_view(bytes).substr(0, 64).find('\0');
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes, bytes.front() == '\xFE');
  } else if (zero != std::string_view::npos) {
    bytes = from_utf16(bytes, zero % 2 == 0);
  }
  while (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return simdjson::validate_utf8(bytes) ? std::move(bytes) : from_windows_1252(bytes);
}

std::string composed(std::string_view text) {
  return mapped(text, UTF8PROC_COMPOSE);
}

std::string decomposed(std::string_view text) {
  return mapped(text, UTF8PROC_DECOMPOSE);
}

std::string case_folded(std::string_view text) {
  return mapped(text, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
}

std::string plain_word(std::string_view text) {
  std::string word = mapped(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
  std::erase_if(word, [](unsigned char letter) { return letter < 0x80 && std::isalnum(letter) == 0; });
  return word;
}

std::string unmarked(std::string_view text) {
  return mapped(text, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_STRIPMARK);
}

std::string printable(std::string_view text, std::string_view layout) {
  std::string shown;
  while (!text.empty()) {
    int32_t code_point = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code_point);
    const bool reorders =
        (code_point >= 0x202A && code_point <= 0x202E) || (code_point >= 0x2066 && code_point <= 0x2069);
    const bool is_control = reorders || utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC;
    if (length < 1) {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    } else if (is_control && layout.find(text.front()) == std::string_view::npos) {
      shown += fmt::format("\\u{:04x}", code_point);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<ptrdiff_t>(length, 1));
  }
  return shown;
}

std::string_view trimmed(std::string_view text) {
  static constexpr std::array<std::string_view, 8> kBlanks = {
      " ", "\t", "\r", "\n", "\x1A", "\xC2\xA0", "\xE2\x80\x8B", kByteOrderMark};
  const auto is_plain = [](char letter) { return letter > ' ' && letter < '\x7F'; };
  for (size_t before = 0; !text.empty() && text.size() != before;) {
    if (is_plain(text.front()) && is_plain(text.back())) break;
    before = text.size();
    for (const std::string_view blank : kBlanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

}  // namespace dtengine
