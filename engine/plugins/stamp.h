// What a plugin library says it was built against, read without loading it.
#pragma once

#include <string>
#include <string_view>

#include "engine/util/byte_source.h"

namespace dtengine {

/// The stamp within the bytes of a library. Throws InputError, with the reason, if they are not a whole
/// shared library for this processor that has one.
std::string read_stamp(const ByteSource& library);

/// Throws InputError, naming both versions of whatever differs, unless `stamp` is this program's own.
void check_stamp(std::string_view stamp);

}  // namespace dtengine
