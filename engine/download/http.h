// CMake picks libcurl.cpp, or absent.cpp where there is no libcurl.
#pragma once

#include <string>

namespace dtengine {

struct HttpResponse {
  long status = 0;
  std::string body;
};

/// Follows redirects, honours the proxy variables and shows its progress. `token`, if any, goes to the first
/// host only. Throws InputError if no whole answer comes.
HttpResponse http_get(const std::string& address, const std::string& token);

}  // namespace dtengine
