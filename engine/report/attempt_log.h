#pragma once

#include <array>
#include <cstdint>

#include "engine/util/files.h"
#include "engine/util/json.h"
#include "engine/util/stopwatch.h"

namespace dtengine {

enum class Activity : uint8_t { kComputing, kWaitingForData, kEvaluating, kSaving };

/// attempts.json: an entry for each time that the run was started, with its plan and where its time went.
class AttemptLog {
 public:
  /// Adds an entry that starts with `facts`. Its time counts from the start of `clock`.
  AttemptLog(fs::path path, Json facts, Stopwatch clock);

  void add_seconds(Activity activity, double seconds) {
    seconds_.at(static_cast<size_t>(activity)) += seconds;
  }
  void write();

 private:
  fs::path path_;
  Json attempts_;
  Stopwatch clock_;
  std::array<double, 4> seconds_{};
};

}  // namespace dtengine
