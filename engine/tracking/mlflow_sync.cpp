#include "engine/tracking/mlflow_sync.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <map>
#include <random>
#include <regex>

#include "engine/config/difference.h"
#include "engine/report/run_record.h"
#include "engine/runlog/metrics_log.h"
#include "engine/util/stopwatch.h"

namespace dtengine {
namespace {

constexpr const char* kIdentityTag = "dtengine.run";
/// The result whose report and weights the server has.
constexpr const char* kDeliveredTag = "dtengine.delivered";

int64_t milliseconds(double seconds) {
  return std::llround(seconds * 1000);
}

/// It is on the disk before the server learns of it, so that a kill cannot leave a second MLflow run.
std::string identity_of(const RunFolder& folder) {
  Json stored = read_json_if_whole(folder.mlflow());
  if (stored.is_object() && stored["run"].is_string() &&
      std::regex_match(stored["run"].get<std::string>(), std::regex("[0-9a-f]{1,64}")))
    return stored["run"];
  std::random_device random;
  const std::string identity =
      fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  write_atomically(folder.mlflow(), json_text({{"run", identity}}) + '\n');
  return identity;
}

Json pair_of(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

class RemoteRun {
 public:
  RemoteRun(const MlflowClient& client, const MlflowOptions& options, const RunFolder& folder)
      : client_(client), folder_(folder), record_(RunRecord::read(folder)) {
    const std::string identity = identity_of(folder);
    const std::string experiment = client.experiment_id(options.experiment);
    const Json found =
        client
            .post("runs/search", {{"experiment_ids", Json::array({experiment})},
                                  {"filter", fmt::format("tags.`{}` = '{}'", kIdentityTag, identity)},
                                  {"order_by", Json::array({"attributes.start_time ASC"})},
                                  {"max_results", 1}})
            .value("runs", Json::array());
    const double start =
        record_.attempts.empty() ? unix_time() : record_.attempts.front().value("time", unix_time());
    run_ = !found.empty() ? found.front()
                          : client
                                .post("runs/create",
                                      {{"experiment_id", experiment},
                                       {"run_name", mlflow_value(options.run_name.value_or(record_.name))},
                                       {"start_time", milliseconds(start)},
                                       {"tags", Json::array({pair_of(kIdentityTag, identity)})}})
                                .at("run");
    id_ = run_.at("info").at("run_id");
  }

  /// A parameter cannot change, so a new value of one becomes a tag.
  void send_settings() const {
    const std::map<std::string, Json> parameters = known("params");
    const std::map<std::string, Json> tags = known("tags");
    std::vector<Json> added;
    std::vector<Json> changed;
    for (const auto& [name, text] : record_.settings) {
      if (is_within(name, "mlflow")) continue;
      const std::string key = mlflow_key(name);
      const std::string tag = mlflow_key("changed." + name);
      const std::string value = mlflow_value(text);
      if (!parameters.contains(key)) {
        added.push_back(pair_of(key, value));
      } else if ((tags.contains(tag) ? tags.at(tag) : parameters.at(key)).value("value", "") != value) {
        changed.push_back(pair_of(tag, value));
      }
    }
    client_.log(id_, "params", added);
    client_.log(id_, "tags", changed);
  }

  void send_metrics(SavedSteps saved) const {
    std::map<std::string, int64_t> latest;
    for (const auto& [key, metric] : known("metrics")) {
      const Json step =
          metric.value("step", Json(0));  // Protobuf's JSON may spell a 64-bit integer as a string.
      latest[key] = step.is_string() ? std::stoll(step.get<std::string>()) : step.get<int64_t>();
    }
    std::vector<Json> entries;
    double time = 0;
    for (const Json& line : record_.lines) {
      time = time_of(line).value_or(time);
      const int64_t step = line.at("step");
      if (step > (line.at("phase") == "val" ? saved.evaluated : saved.trained)) continue;
      for (const auto& [name, value] : scalars_of(line)) {
        const std::string key = mlflow_key(name);
        if (const auto sent = latest.find(key); sent == latest.end() || step > sent->second)
          entries.push_back(
              {{"key", key}, {"value", value}, {"timestamp", milliseconds(time)}, {"step", step}});
      }
    }
    client_.log(id_, "metrics", entries);
  }

  void send_ending() const {
    const std::string status = record_.result.value("status", "failed");
    const std::string result =
        concat(status, " at step ", record_.result.value("step", 0), " of start ", record_.attempts.size());
    if (known("tags")[kDeliveredTag] != pair_of(kDeliveredTag, result)) {
      for (const fs::path& file : {folder_.report(), folder_.final_weights()}) {
        if (!file_exists(file) || client_.upload(run_.at("info").at("artifact_uri"), file)) continue;
        spdlog::warn(
            "MLflow gets no report and no weights, as it does not serve this experiment's artifacts; see its "
            "--serve-artifacts");
        break;
      }
      client_.log(id_, "tags", {pair_of(kDeliveredTag, result)});
    }
    set_status(record_.has_finished() ? "FINISHED" : status == "failed" ? "FAILED" : "KILLED");
  }

  void set_status(const std::string& status) const {
    if (run_.at("info").value("status", "") == status) return;
    Json update = {{"run_id", id_}, {"status", status}};
    if (status != "RUNNING") update["end_time"] = milliseconds(unix_time());
    client_.post("runs/update", update);
  }

 private:
  /// The server's parameters, tags or latest metrics, by key.
  std::map<std::string, Json> known(const char* kind) const {
    std::map<std::string, Json> entries;
    for (const Json& entry : run_.value("data", Json::object()).value(kind, Json::array()))
      entries[entry.at("key")] = entry;
    return entries;
  }

  const MlflowClient& client_;
  const RunFolder& folder_;
  RunRecord record_;
  Json run_;
  std::string id_;
};

}  // namespace

void sync_with_mlflow(const MlflowClient& client, const MlflowOptions& options, const RunFolder& folder,
                      SavedSteps saved, bool has_ended) {
  const RemoteRun run(client, options, folder);
  run.send_settings();
  run.send_metrics(saved);
  has_ended ? run.send_ending() : run.set_status("RUNNING");
}

}  // namespace dtengine
