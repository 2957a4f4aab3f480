#pragma once

#include <string>

#include "engine/download/transfer.h"

namespace dtengine {

/// An up-to-date copy of the weights at "https://..." or "hf://...". Throws InputError.
fs::path fetch_weights(const std::string& address, const DownloadCheck& check);

}  // namespace dtengine
