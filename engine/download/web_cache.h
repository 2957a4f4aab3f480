// Copies of files from anywhere but the Hub. They are named by a hash of the whole address, which is not
// kept.
#pragma once

#include "engine/download/transfer.h"

namespace dtengine {

/// The copy, downloaded again if the server has another version. It stands in for a server that fails.
/// Throws InputError.
fs::path fetch_from_web(HttpRequest request, const DownloadCheck& check);

/// Without asking the server.
std::optional<fs::path> find_in_web_cache(const std::string& address);

}  // namespace dtengine
