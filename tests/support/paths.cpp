#include "tests/support/paths.h"

#include <fstream>
#include "engine/util/prefix.h"

namespace dtengine::test {

fs::path source_dir() {
  return SOURCE_DIR;
}

fs::path program_path() {
  return installation_prefix() / "bin/dtengine";
}

fs::path fixture(const std::string& name) {
  return installation_prefix() / "fixtures" / (name + ".so");
}

fs::path Scratch::write(const fs::path& name, std::string_view content) const {
  fs::path file = path() / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace dtengine::test
