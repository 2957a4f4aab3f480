#include "tests/support/paths.h"

#include <fstream>

namespace dtengine::test {

fs::path source_dir() {
  return SOURCE_DIR;
}

fs::path program_path() {
  return fs::path(BINARY_DIR) / "bin/dtengine";
}

fs::path fixture(const std::string& name) {
  return fs::path(BINARY_DIR) / "fixtures" / (name + ".so");
}

fs::path Scratch::write(const fs::path& name, std::string_view content) const {
  fs::path file = path() / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace dtengine::test
