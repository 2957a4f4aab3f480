#pragma once

#include <functional>
#include <string>

#include "engine/util/bytes.h"
#include "engine/util/files.h"

namespace dtengine {

/// The cached copy of "https://..." or "hf://owner/repo[@revision][/file]", downloaded first if there is
/// none. It is cached only if `check` does not throw on it. Throws InputError.
fs::path fetch(const std::string& address, const std::function<void(Bytes)>& check);

}  // namespace dtengine
