#include <curl/curl.h>

#include <array>
#include <exception>
#include <memory>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/download/http.h"
#include "engine/util/environment.h"

namespace dtengine {
namespace {

struct Exchange {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr thrown;

  /// Those of the last answer, after any redirects.
  void read_headers() {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    for (curl_header* each = nullptr; (each = curl_easy_nextheader(curl, CURLH_HEADER, -1, each)) != nullptr;)
      response.headers[lower_case(each->name)] = each->value;
  }

  static size_t take(const char* data, size_t /*one*/, size_t count, void* own) {
    auto& exchange = *static_cast<Exchange*>(own);
    try {
      if (exchange.response.status == 0) exchange.read_headers();
      if (exchange.response.is_success()) exchange.request.receive(exchange.response, {data, count});
      return count;
    } catch (...) {
      exchange.thrown = std::current_exception();
      return 0;
    }
  }
};

/// libcurl leaves these to the program, and company networks need them.
void trust_users_certificates(CURL* curl) {
  const std::string file =
      variable("SSL_CERT_FILE", variable("CURL_CA_BUNDLE", variable("REQUESTS_CA_BUNDLE")));
  const std::string folder = variable("SSL_CERT_DIR");
  if (!file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  } else if (!folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
  }
}

}  // namespace

HttpResponse send(const HttpRequest& request) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), &curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw Error("libcurl cannot be started");
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, &curl_slist_free_all);
  for (const auto& [name, value] : request.headers)
    headers.reset(curl_slist_append(headers.release(), concat(name, ": ", value).c_str()));

  Exchange exchange{.curl = curl, .request = request};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, request.address.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR,
                   request.address.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, request.receive ? CURLOPT_FOLLOWLOCATION : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "dtengine");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request.patience_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request.patience_seconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Exchange::take);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  trust_users_certificates(curl);

  const CURLcode result = curl_easy_perform(curl);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  exchange.read_headers();
  if (result != CURLE_OK)
    exchange.response.failure = reason.front() != '\0' ? reason.data() : curl_easy_strerror(result);
  return std::move(exchange.response);
}

}  // namespace dtengine
