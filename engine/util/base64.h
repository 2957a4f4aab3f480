#pragma once

#include <string>

#include "engine/util/bytes.h"

namespace dtengine {

/// As in RFC 4648, with padding.
inline std::string base64(Bytes bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const uint64_t group = number_at(bytes, first, 3, /*is_big_endian=*/true);
    for (size_t i = 0; i < 4; ++i)
      text += first + i <= bytes.size() ? kDigits[(group >> (18 - (6 * i))) % 64] : '=';
  }
  return text;
}

}  // namespace dtengine
