#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>

#include "dtengine/error.h"

namespace dtengine {

/// A new folder that is removed with all it holds.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& name_start = "dtengine") {
    std::string pattern = std::filesystem::temp_directory_path() / (name_start + "-XXXXXX");
    if (mkdtemp(pattern.data()) == nullptr) {
      throw Error("cannot create " + pattern + ": " + std::strerror(errno) +
                  "; set TMPDIR to a folder that you can write to");
    }
    path_ = std::filesystem::canonical(pattern);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace dtengine
