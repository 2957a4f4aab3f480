#include <curl/curl.h>
#include <spdlog/fmt/fmt.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "dtengine/error.h"
#include "engine/download/http.h"
#include "engine/report/console.h"

namespace dtengine {
namespace {

constexpr curl_off_t kLargestDownload = curl_off_t{1} << 33;
constexpr long kPatienceSeconds = 60;

size_t receive(const char* data, size_t /*one*/, size_t count, void* body) {
  try {
    static_cast<std::string*>(body)->append(data, count);
    return count;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

int report(void* /*data*/, curl_off_t total, curl_off_t done, curl_off_t /*unused*/, curl_off_t /*unused*/) {
  const double megabytes = static_cast<double>(done) / 1e6;
  show_progress(total > 0 ? megabytes * 1e6 / static_cast<double>(total) : 0,
                fmt::format("downloading, {:.0f} MB", megabytes));
  return 0;
}

/// libcurl leaves these to the program, and company networks need them.
void trust_users_certificates(CURL* curl) {
  for (const char* variable : {"REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    const char* path = std::getenv(variable);
    if (path != nullptr && *path != '\0') curl_easy_setopt(curl, CURLOPT_CAINFO, path);
  }
}

}  // namespace

HttpResponse http_get(const std::string& address, const std::string& token) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), &curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw Error("libcurl cannot be started");
  HttpResponse response;
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, address.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, address.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "dtengine");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, kLargestDownload);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &report);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  trust_users_certificates(curl);

  const CURLcode result = curl_easy_perform(curl);
  hide_progress();
  if (result != CURLE_OK)
    throw InputError(reason.front() != '\0' ? reason.data() : curl_easy_strerror(result));
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  return response;
}

}  // namespace dtengine
