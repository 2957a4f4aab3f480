#include "engine/report/metrics_log.h"

#include <sstream>

namespace dtengine {
namespace {

File open_rewound(const fs::path& path, int64_t last_train_step, int64_t last_val_step) {
  if (fs::exists(path)) {
    const std::string written = read_text(path);
    std::string kept;
    std::istringstream lines(written);
    for (std::string line; std::getline(lines, line);) {
      Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!record.is_object() || !record["step"].is_number_integer()) continue;
      if (record["step"] <= (record["phase"] == "val" ? last_val_step : last_train_step)) kept += line + "\n";
    }
    if (kept != written) write_atomically(path, kept);
  }
  return File::open_to_append(path);
}

}  // namespace

MetricsLog::MetricsLog(const fs::path& path, int64_t last_train_step, int64_t last_val_step)
    : file_(open_rewound(path, last_train_step, last_val_step)) {}

}  // namespace dtengine
