#include "engine/tracking/remote_run.h"

#include <algorithm>

#include "engine/config/difference.h"
#include "engine/runlog/metrics_log.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

/// Protobuf's JSON may spell a number as a string.
double number_at(const Json& entry, const char* key) {
  const Json number = entry.value(key, Json(0));
  return number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>();
}

}  // namespace

Json mlflow_pair(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

int64_t mlflow_time(double unix_seconds) {
  return std::llround(unix_seconds * 1000);
}

RemoteRun::RemoteRun(const MlflowClient& client, const Json& run)
    : client_(&client),
      id_(run.at("info").at("run_id").get<std::string>()),
      status_(run.at("info").value("status", "")),
      artifact_uri_(run.at("info").value("artifact_uri", "")) {
  const Json data = run.value("data", Json::object());
  for (const Json& each : data.value("params", Json::array()))
    parameters_[each.at("key")] = each.value("value", "");
  for (const Json& each : data.value("tags", Json::array())) tags_[each.at("key")] = each.value("value", "");
  for (const Json& each : data.value("metrics", Json::array())) {
    latest_[each.at("key")] = {.step = std::llround(number_at(each, "step")),
                               .timestamp = std::llround(number_at(each, "timestamp")),
                               .value = number_at(each, "value")};
  }
}

std::map<std::string, std::string> RemoteRun::parameters_of(const RunRecord& record) const {
  std::map<std::string, std::string> parameters;
  for (const auto& [key, value] : parameters_) {
    // Any other parameter was logged by someone else.
    if (record.sections.contains(key.substr(0, key.find('.')))) parameters[key] = "null";
  }
  for (const auto& [key, text] : record.settings) {
    if (!is_within(key, "mlflow")) parameters[mlflow_key(key)] = mlflow_value(text);
  }
  return parameters;
}

bool RemoteRun::is_continued_by(const RunRecord& record, SavedSteps saved) const {
  const auto loss = latest_.find("train/loss");
  // With no step on the server, other settings are those of a start that was given up.
  if (loss == latest_.end()) {
    return std::ranges::all_of(parameters_of(record), [&](const auto& own) {
      return !parameters_.contains(own.first) || parameters_.at(own.first) == own.second;
    });
  }
  return std::ranges::any_of(record.lines, [&](const Json& line) {
    return line.at("phase") == "train" && line.at("step") == loss->second.step && saved.hold(line) &&
           loss->second.has_value(number_in(line, "loss"));
  });
}

void RemoteRun::set_status(const std::string& status) const {
  if (status_ == status) return;
  Json update = {{"run_id", id_}, {"status", status}};
  if (status != "RUNNING") update["end_time"] = mlflow_time(unix_time());
  client_->post("runs/update", update);
}

void RemoteRun::set_tag(const std::string& key, const std::string& value) const {
  client_->log(id_, "tags", {mlflow_pair(key, value)});
}

void RemoteRun::send_settings(const RunRecord& record) const {
  std::vector<Json> added;
  std::vector<Json> changed;
  for (const auto& [key, value] : parameters_of(record)) {
    const std::string tag = mlflow_key("changed." + key);
    if (!parameters_.contains(key)) {
      added.push_back(mlflow_pair(key, value));
    } else if ((tags_.contains(tag) ? tags_.at(tag) : parameters_.at(key)) != value) {
      changed.push_back(mlflow_pair(tag, value));
    }
  }
  client_->log(id_, "params", added);
  client_->log(id_, "tags", changed);
}

void RemoteRun::send_metrics(const std::vector<Json>& lines, SavedSteps saved) {
  std::vector<Json> entries;
  for (const Json& line : lines) {
    if (!saved.hold(line)) continue;
    seconds_ = time_of(line).value_or(seconds_);
    for (const auto& [name, value] : scalars_of(line)) {
      Point point{.step = line.at("step"), .timestamp = mlflow_time(seconds_), .value = value};
      const auto [entry, is_first] = latest_.try_emplace(mlflow_key(name), point);
      Point& latest = entry->second;
      if (!is_first && point.step <= latest.step) {
        if (point.step < latest.step || latest.has_value(value)) continue;
        // The step has been evaluated again. Of two values at one step, MLflow shows the later one.
        point.timestamp = std::max(mlflow_time(unix_time()), latest.timestamp + 1);
      }
      latest = point;
      entries.push_back(
          {{"key", entry->first}, {"value", value}, {"timestamp", point.timestamp}, {"step", point.step}});
    }
  }
  client_->log(id_, "metrics", entries);
}

}  // namespace dtengine
