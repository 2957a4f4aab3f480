#pragma once

#include <cmath>
#include <map>

#include "engine/report/run_record.h"
#include "engine/tracking/mlflow_client.h"

namespace dtengine {

/// How far the latest checkpoint goes. A resume drops any later line of metrics.jsonl, and MLflow can drop no
/// value, so those lines are not sent.
struct SavedSteps {
  int64_t trained = 0;
  int64_t evaluated = 0;

  bool hold(const Json& line) const {
    return line.at("step") <= (line.at("phase") == "val" ? evaluated : trained);
  }
};

/// A run on an MLflow server. It is sent only what it lacks.
class RemoteRun {
 public:
  /// `run` is the server's description of it.
  RemoteRun(const MlflowClient& client, const Json& run);

  const std::string& status() const { return status_; }
  const std::string& artifact_uri() const { return artifact_uri_; }
  bool has_tag(const std::string& key, const std::string& value) const {
    return tags_.contains(key) && tags_.at(key) == value;
  }
  /// Whether the local run goes on from where this one is.
  bool is_continued_by(const RunRecord& record, SavedSteps saved) const;

  void set_status(const std::string& status) const;
  void set_tag(const std::string& key, const std::string& value) const;
  /// A parameter cannot change, so a new value of one becomes a tag.
  void send_settings(const RunRecord& record) const;
  /// `lines` of metrics.jsonl follow those of the previous call.
  void send_metrics(const std::vector<Json>& lines, SavedSteps saved);

 private:
  struct Point {
    int64_t step = 0;
    int64_t timestamp = 0;
    double value = 0;

    /// A server may keep a value in single precision.
    bool has_value(double other) const { return std::abs(value - other) <= 1e-7 * std::abs(other); }
  };

  /// The run's parameters as they should be. Those of keys that have lost their value are "null".
  std::map<std::string, std::string> parameters_of(const RunRecord& record) const;

  const MlflowClient* client_;
  std::string id_;
  std::string status_;
  std::string artifact_uri_;
  std::map<std::string, std::string> parameters_;
  std::map<std::string, std::string> tags_;
  std::map<std::string, Point> latest_;
  double seconds_ = 0;  ///< The time of the last line that had one.
};

/// A parameter or a tag, as the server takes it.
Json mlflow_pair(const std::string& key, const std::string& value);
int64_t mlflow_time(double unix_seconds);

}  // namespace dtengine
