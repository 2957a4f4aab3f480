#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/paths.h"

namespace dtengine::test {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

struct Outcome {
  int status = 0;  ///< The exit status, or minus the signal that killed it.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

/// A running dtengine. It is killed if it has not been waited for.
class Process {
 public:
  /// Standard output goes to `terminal` if that is given.
  Process(const fs::path& folder, const Arguments& arguments, const Environment& environment = {},
          const fs::path& terminal = {}, const fs::path& program = program_path());
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t id() const { return id_; }
  Outcome wait();

 private:
  Scratch captured_;
  pid_t id_ = 0;
};

/// Both poll, and throw after two minutes.
void wait_until(const std::function<bool()>& holds, const std::string& what);
void wait_for(const fs::path& path);

}  // namespace dtengine::test
