#include "engine/download/fetch.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "dtengine/error.h"
#include "dtengine/random.h"
#include "dtengine/text.h"
#include "engine/download/http.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

constexpr std::string_view kHubScheme = "hf://";
constexpr int kAttempts = 3;

std::string variable(const char* name, const std::string& otherwise = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::string(trimmed(value)) : otherwise;
}

fs::path cache_folder() {
  const fs::path caches = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache");
  return fs::path(variable("DTENGINE_CACHE", caches / "dtengine")) / "weights";
}

/// To be tried in order.
std::vector<std::string> hub_addresses(std::string_view name) {
  while (name.ends_with('/')) name.remove_suffix(1);
  const size_t first_slash = name.find('/');
  if (first_slash == 0 || first_slash == std::string_view::npos)
    throw InputError("give the owner and the repository, as in hf://timm/resnet18.a1_in1k");
  const std::string_view repository = name.substr(0, name.find('/', first_slash + 1));
  const size_t at = repository.find('@');
  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string folder = concat(endpoint, '/', repository.substr(0, at), "/resolve/",
                                    at == std::string_view::npos ? "main" : repository.substr(at + 1));
  if (repository != name) return {concat(folder, name.substr(repository.size()))};
  return {folder + "/model.safetensors", folder + "/pytorch_model.bin"};
}

HttpResponse get_patiently(const std::string& address, const std::string& token) {
  for (int attempt = 1;; ++attempt) {
    try {
      HttpResponse response = http_get(address, token);
      if ((response.status < 500 && response.status != 429) || attempt == kAttempts) return response;
    } catch (const InputError& error) {
      if (attempt < kAttempts) {
        spdlog::warn("the download failed ({}), and is tried again", error.what());
      } else {
        throw InputError(concat("the download failed (", error.what(),
                                "); check the network and the proxy variables, "
                                "or download the file elsewhere and give its path"));
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(500 * attempt));
  }
}

std::string download(const std::string& address) {
  const bool is_hub = address.starts_with(kHubScheme);
  if (!is_hub && !address.starts_with("https://") && !address.starts_with("http://"))
    throw InputError("an address must start with https:// or hf://");
  if (is_hub && variable("HF_HUB_OFFLINE", "0") != "0")
    throw InputError("it is not in the cache, and HF_HUB_OFFLINE is set");
  HttpResponse response;
  for (const std::string& each :
       is_hub ? hub_addresses(address.substr(kHubScheme.size())) : std::vector{address}) {
    response = get_patiently(each, is_hub ? variable("HF_TOKEN") : "");
    if (response.status == 200) return std::move(response.body);
    if (response.status != 404) break;
  }
  const bool is_refused = response.status == 401 || response.status == 403;
  throw InputError(
      concat("the server answered with status ", response.status, "; check the name",
             is_hub && is_refused ? ", and set HF_TOKEN if the repository is private or gated" : "",
             is_hub && response.status == 404 ? ", or add that of the weights' file to it" : ""));
}

std::string cache_name(const std::string& address) {
  const std::string path = address.substr(0, address.find('?'));
  std::string readable = path.substr(path.rfind('/') + 1, 80);
  std::erase_if(readable, [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '.' && letter != '_';
  });
  return fmt::format("{:016x}-{}", Rng(0).fork(address).bits(), readable);
}

}  // namespace

fs::path fetch(const std::string& address, const std::function<void(Bytes)>& check) {
  const fs::path path = cache_folder() / cache_name(address);
  if (fs::exists(path)) return path;
  make_folder(path.parent_path());
  // One rank downloads, and the others find its file.
  const File lock = File::wait_for_folder(path.parent_path());
  if (fs::exists(path)) return path;

  spdlog::info("downloading {} to {}", address.substr(0, address.find('?')),
               display_path(path.parent_path()));
  const std::string content = download(address);
  check(as_bytes(content));
  write_atomically(path, content);
  return path;
}

}  // namespace dtengine
