// The Hugging Face Hub, with the cache, the token and the variables of its own client.
#pragma once

#include <optional>
#include <string>

#include "engine/download/transfer.h"

namespace dtengine {

inline constexpr std::string_view kHubScheme = "hf://";

struct HubFile {
  std::string type = "model";
  std::string repository;  ///< "owner/name"
  std::string revision = "main";
  std::string path;  ///< Empty if the address names only the repository.

  /// From "hf://[TYPE/]OWNER/NAME[@REVISION][/PATH]". Throws InputError.
  static HubFile parse(std::string_view address);
  /// At HF_ENDPOINT.
  std::string web_address() const;
};

/// Its copy in the Hub's cache, brought up to date if the Hub can be reached. Nothing if the repository has
/// no such file or, when `is_optional`, if the Hub cannot be asked. Throws InputError.
std::optional<fs::path> fetch_from_hub(const HubFile& file, const DownloadCheck& check,
                                       bool is_optional = false);

/// Without asking the Hub.
std::optional<fs::path> find_in_hub_cache(const HubFile& file);

}  // namespace dtengine
