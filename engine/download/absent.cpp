#include "engine/download/http.h"

namespace dtengine {

HttpResponse send(const HttpRequest& /*request*/) {
  return {.failure = "this dtengine was built without libcurl"};
}

}  // namespace dtengine
