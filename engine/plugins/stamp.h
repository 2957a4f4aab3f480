// What a plugin library says it was built against, read without loading it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace dtengine {

/// The stamp within the bytes of a library. Throws InputError, with the reason, if they are not a whole
/// shared library for this processor that has one.
std::string read_stamp(std::span<const uint8_t> library);

/// Throws InputError, naming both versions of whatever differs, unless `stamp` is this program's own.
void check_stamp(std::string_view stamp);

}  // namespace dtengine
