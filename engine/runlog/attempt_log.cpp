#include "engine/runlog/attempt_log.h"

#include <algorithm>

namespace dtengine {

std::vector<Json> read_attempts(const RunFolder& folder) {
  const Json file = read_json_if_whole(folder.attempts());
  const bool is_sound = file.is_array() && std::ranges::all_of(file, &Json::is_object);
  return is_sound ? file.get<std::vector<Json>>() : std::vector<Json>();
}

AttemptLog::AttemptLog(RunFolder folder, Json facts, Stopwatch clock)
    : folder_(std::move(folder)), attempts_(read_attempts(folder_)), clock_(clock) {
  facts["time"] = unix_time() - clock_.seconds();
  attempts_.push_back(std::move(facts));
  write();
}

void AttemptLog::add_seconds(Activity activity, double seconds) {
  double& total = seconds_.at(static_cast<size_t>(activity));
  const bool is_first_save = activity == Activity::kSaving && total == 0;
  total += seconds;
  if (is_first_save) write();  // It shows that there was a checkpoint, should that be lost.
}

void AttemptLog::write() {
  constexpr std::array kActivities = {"computing", "waiting_for_data", "evaluating", "saving"};
  Json& own = attempts_.back();
  own["seconds"] = clock_.seconds();
  for (size_t i = 0; i < kActivities.size(); ++i) own["seconds_in"][kActivities.at(i)] = seconds_.at(i);
  write_atomically(folder_.attempts(), json_text(attempts_) + "\n");
}

}  // namespace dtengine
