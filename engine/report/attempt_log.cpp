#include "engine/report/attempt_log.h"

namespace dtengine {

AttemptLog::AttemptLog(fs::path path, Json facts, Stopwatch clock)
    : path_(std::move(path)), attempts_(read_json_if_whole(path_)), clock_(clock) {
  if (!attempts_.is_array()) attempts_ = Json::array();
  facts["time"] = unix_time() - clock_.seconds();
  attempts_.push_back(std::move(facts));
  write();
}

void AttemptLog::write() {
  constexpr std::array kActivities = {"computing", "waiting_for_data", "evaluating", "saving"};
  Json& own = attempts_.back();
  own["seconds"] = clock_.seconds();
  for (size_t i = 0; i < kActivities.size(); ++i) own["seconds_in"][kActivities.at(i)] = seconds_.at(i);
  write_atomically(path_, json_text(attempts_) + "\n");
}

}  // namespace dtengine
