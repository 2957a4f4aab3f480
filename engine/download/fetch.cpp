#include "engine/download/fetch.h"

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/download/hub.h"
#include "engine/download/web_cache.h"

namespace dtengine {

fs::path fetch_weights(const std::string& address, const DownloadCheck& check) {
  if (address.starts_with("https://") || address.starts_with("http://"))
    return fetch_from_web({.address = address}, check);
  if (!address.starts_with(kHubScheme)) throw InputError("an address must start with https:// or hf://");

  HubFile file = HubFile::parse(address);
  const bool is_named = !file.path.empty();
  const std::vector<std::string> names =
      is_named ? std::vector{file.path} : std::vector<std::string>{"model.safetensors", "pytorch_model.bin"};
  HubFile last = file;
  last.path = names.back();
  for (const std::string& name : names) {
    file.path = name;
    // Without the Hub, the cache's second choice is better than none.
    const bool is_optional = name != last.path && find_in_hub_cache(last);
    if (const auto copy = fetch_from_hub(file, check, is_optional)) return *copy;
  }
  throw InputError(concat("the Hub answered with status 404 for ", join(names), "; check the name",
                          is_named ? "" : ", or add that of the weights' file to it"));
}

std::optional<fs::path> fetch_beside(const std::string& address, const std::string& name) {
  if (!address.starts_with(kHubScheme)) return std::nullopt;
  HubFile file = HubFile::parse(address);
  file.path = fs::path(file.path).replace_filename(name);
  return fetch_from_hub(file, [](const fs::path&) {}, /*is_optional=*/true);
}

}  // namespace dtengine
