#pragma once

#include <cstdint>

#include "engine/util/files.h"
#include "engine/util/json.h"

namespace dtengine {

/// metrics.jsonl
class MetricsLog {
 public:
  /// Drops what an earlier attempt wrote after these steps, which will be written again, and any torn line.
  MetricsLog(const fs::path& path, int64_t last_train_step, int64_t last_val_step);

  void append(const Json& record) const { file_.write(json_text(record) + "\n"); }
  void sync() const { file_.sync(); }

 private:
  File file_;
};

}  // namespace dtengine
