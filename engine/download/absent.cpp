#include "dtengine/error.h"
#include "engine/download/http.h"

namespace dtengine {

HttpResponse http_get(const std::string& /*address*/, const std::string& /*token*/) {
  throw InputError("this dtengine was built without libcurl; download the file elsewhere, and give its path");
}

}  // namespace dtengine
