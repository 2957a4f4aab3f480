#pragma once

#include <string>

#include "engine/util/files.h"

namespace dtengine::test {

fs::path source_dir();
fs::path program_path();
/// A library built from tests/fixtures.
fs::path fixture(const std::string& name);

/// A new folder, with a space in its name, that is removed with all it holds.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

  /// Creates the folders above it too.
  fs::path write(const fs::path& name, std::string_view content) const;

 private:
  fs::path path_;
};

}  // namespace dtengine::test
