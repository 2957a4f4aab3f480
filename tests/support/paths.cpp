#include "tests/support/paths.h"

#include <cstdlib>
#include <fstream>
#include <stdexcept>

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

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "dtengine test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = fs::canonical(pattern);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const fs::path& name, std::string_view content) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace dtengine::test
