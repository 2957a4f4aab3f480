// Telling a launcher's repetition of a command from a new command. Launchers repeat the flags too, and a
// repeated --restart would throw the job's own progress away.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/distributed/placement.h"

namespace dtengine {

/// One start of the program.
struct Launch {
  /// By the identity of each job that it is part of, which attempt of that job it is. Where that is empty,
  /// the job runs nothing but this command.
  using Jobs = std::map<std::string, std::string>;

  Jobs jobs;
  bool is_counted_as_retry = false;  ///< By the launcher itself, which does not count all of them.

  /// A launcher repeats the same `settings`, so they are part of each identity.
  static Launch from(const Variables& variables, const std::string& settings);

  /// Whether a launcher is repeating one of the `earlier` starts.
  bool repeats(const std::vector<Jobs>& earlier) const;
};

}  // namespace dtengine
