#pragma once

#include <string>

#include "engine/download/transfer.h"

namespace dtengine {

/// An up-to-date copy of the weights at "https://..." or "hf://...". Throws InputError.
fs::path fetch_weights(const std::string& address, const DownloadCheck& check);

/// The copy of a small file that lies beside weights on the Hub, if there is one.
std::optional<fs::path> fetch_beside(const std::string& address, const std::string& name);

}  // namespace dtengine
