// MLflow's REST API, version 2.0.
#pragma once

#include <functional>

#include "engine/download/http.h"
#include "engine/util/json.h"

namespace dtengine {

/// Every call throws Error if it fails. Credentials come from the address, or from MLflow's own variables.
class MlflowClient {
 public:
  /// `goes_on` is asked about once a second, is told whether anything has moved since, and may end a request.
  MlflowClient(std::string uri, std::function<bool(bool has_moved)> goes_on);

  /// It is created if need be.
  std::string experiment_id(const std::string& name) const;
  /// `route` is such as "runs/create".
  Json post(const std::string& route, const Json& body) const;
  /// `kind` is metrics, params or tags. They go in order, in as many requests as the server's limits call
  /// for.
  void log(const std::string& run_id, const std::string& kind, const std::vector<Json>& entries) const;
  /// False if the run's artifacts are in a store that the server does not serve.
  bool upload(const std::string& artifact_uri, const fs::path& file) const;

 private:
  HttpResponse request(const std::string& method, const std::string& path, std::string_view body,
                       const char* type) const;
  static Json answer_of(const HttpResponse& response);

  std::string uri_;
  std::function<bool(bool)> goes_on_;
};

/// As the server takes it. One that has to change gets a hash of what it was, so that no two become the same.
std::string mlflow_key(const std::string& name);
/// Cut to what the oldest servers take as a parameter.
std::string mlflow_value(const std::string& text);

}  // namespace dtengine
