#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace dtengine {

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By their names in lower case.
  std::string body;                            ///< Of a request that has a `method`.
  std::string failure;                         ///< Why the answer did not come, or not whole.

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
  bool is_success() const { return failure.empty() && status >= 200 && status < 300; }
};

struct HttpRequest {
  std::string address;
  std::string token;  ///< It is not passed on to another host.
  std::map<std::string, std::string> headers;
  long patience_seconds = 60;  ///< With a server that is silent.
  /// Is given each piece of a successful answer's body, and redirects are followed to get it. Without it,
  /// only the first answer's headers are asked for.
  std::function<void(const HttpResponse&, std::string_view)> receive;

  std::optional<std::pair<std::string, std::string>> user_and_password;
  /// GET, POST or PUT. The answer's body is then kept, whatever its status.
  std::string method;
  std::string_view body;
  /// Is told the bytes that have been sent, about once a second, and ends the request by giving false.
  std::function<bool(int64_t)> goes_on;
};

/// Honours the variables for proxies and certificates. What `receive` throws comes out of this.
HttpResponse send(const HttpRequest& request);

}  // namespace dtengine
