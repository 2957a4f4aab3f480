// The Hugging Face Hub, with the cache, the token and the variables of its own client.
#pragma once

#include <optional>
#include <string>

#include "dtengine/error.h"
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

/// What to do about a file that is not in the cache when the Hub cannot be asked.
enum class WithoutHub : uint8_t { kRefuse, kSkip };

/// The Hub gave no answer about a file, or an error that does not say whether the file exists.
class HubUnavailable : public InputError {
 public:
  using InputError::InputError;
};

/// Its copy in the Hub's cache, brought up to date if the Hub can be reached. Nothing if the repository has
/// no such file. Throws InputError.
std::optional<fs::path> fetch_from_hub(const HubFile& file, const DownloadCheck& check,
                                       WithoutHub without_hub);

/// Whether HF_HUB_OFFLINE is set.
bool is_hub_offline();

/// Without asking the Hub.
std::optional<fs::path> find_in_hub_cache(const HubFile& file);

}  // namespace dtengine
