#include "engine/util/prefix.h"

#include <boost/dll/runtime_symbol_info.hpp>

namespace dtengine {

std::filesystem::path installation_prefix() {
  return boost::dll::program_location().parent_path().parent_path();
}

}  // namespace dtengine
