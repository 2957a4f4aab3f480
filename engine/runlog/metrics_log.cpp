#include "engine/runlog/metrics_log.h"

#include <sstream>

namespace dtengine {
namespace {

/// Gives the lines that are kept.
std::vector<Json> rewind_metrics(const fs::path& path, int64_t last_train_step, int64_t last_val_step) {
  std::vector<Json> records = read_metrics(path);
  std::erase_if(records, [&](const Json& record) {
    return record.at("step") > (record.at("phase") == "val" ? last_val_step : last_train_step);
  });
  std::string kept;
  for (const Json& record : records) kept += json_text(record) + "\n";
  if (fs::exists(path) && kept != read_text(path)) write_atomically(path, kept);
  return records;
}

}  // namespace

std::vector<Json> read_metrics(const fs::path& path) {
  std::vector<Json> records;
  std::istringstream lines(fs::exists(path) ? read_text(path) : "");
  for (std::string line; std::getline(lines, line);) {
    Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (record.is_object() && record["step"].is_number_integer() && record["phase"].is_string())
      records.push_back(std::move(record));
  }
  return records;
}

MetricsLog::MetricsLog(const RunFolder& folder, int64_t last_train_step, int64_t last_val_step)
    : events_(folder.tensorboard(), rewind_metrics(folder.metrics(), last_train_step, last_val_step)),
      file_(File::open_to_append(folder.metrics())) {}

void MetricsLog::append(const Json& record) {
  file_.write(json_text(record) + "\n");
  events_.append(record);
}

}  // namespace dtengine
