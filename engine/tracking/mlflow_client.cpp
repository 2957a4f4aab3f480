#include "engine/tracking/mlflow_client.h"

#include <cpr/util.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/util/digest.h"
#include "engine/util/environment.h"

namespace dtengine {
namespace {

constexpr const char* kApi = "/api/2.0/mlflow/";
constexpr const char* kJsonType = "application/json";

}  // namespace

MlflowClient::MlflowClient(std::string uri, std::function<bool(bool)> goes_on)
    : uri_(std::move(uri)), goes_on_(std::move(goes_on)) {
  while (uri_.ends_with('/')) uri_.pop_back();
}

HttpResponse MlflowClient::request(const std::string& method, const std::string& path, std::string_view body,
                                   const char* type) const {
  int64_t sent_before = 0;
  HttpRequest own{
      .address = uri_ + path,
      .headers = {{"Content-Type", type}, {"Expect", ""}},
      .method = method,
      .body = body,
      .goes_on = [&](int64_t sent) { return goes_on_(std::exchange(sent_before, sent) != sent); }};
  if (const std::string user = variable("MLFLOW_TRACKING_USERNAME"); !user.empty()) {
    own.user_and_password = {user, variable("MLFLOW_TRACKING_PASSWORD")};
  } else {
    own.token = variable("MLFLOW_TRACKING_TOKEN");
  }
  HttpResponse response = send(own);
  if (response.failure.empty()) goes_on_(/*has_moved=*/true);
  return response;
}

/// A refusal's own words are left out where they could repeat the credentials.
Json MlflowClient::answer_of(const HttpResponse& response) {
  if (!response.failure.empty())
    throw Error(response.failure == "Callback aborted" ? "it does not answer"
                                                       : without_secrets(response.failure));
  if (response.status == 401 || response.status == 403) {
    throw Error(
        concat("it refuses access (HTTP ", response.status,
               "); check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"));
  }
  const Json answer = Json::parse(response.body, nullptr, /*allow_exceptions=*/false);
  if (response.is_success() && answer.is_object()) return answer;
  const bool explains = answer.is_object() && answer.contains("error_code");
  throw Error(
      concat("it answers HTTP ", response.status,
             explains ? ": " + answer.value("message", "").substr(0, 300) : ", and not as MLflow would"));
}

Json MlflowClient::post(const std::string& route, const Json& body) const {
  return answer_of(request("POST", kApi + route, json_text(body), kJsonType));
}

std::string MlflowClient::experiment_id(const std::string& name) const {
  const HttpResponse known =
      request("GET", concat(kApi, "experiments/get-by-name?experiment_name=", cpr::util::urlEncode(name)), "",
              kJsonType);
  if (known.status == 404) return post("experiments/create", {{"name", name}}).at("experiment_id");
  return answer_of(known).at("experiment").at("experiment_id");
}

void MlflowClient::log(const std::string& run_id, const std::string& kind,
                       const std::vector<Json>& entries) const {
  const size_t most = kind == "metrics" ? 1000 : 100;
  for (size_t first = 0; first < entries.size(); first += most) {
    const std::span part = std::span(entries).subspan(first, std::min(most, entries.size() - first));
    post("runs/log-batch", {{"run_id", run_id}, {kind, std::vector(part.begin(), part.end())}});
  }
}

bool MlflowClient::upload(const std::string& artifact_uri, const fs::path& file) const {
  constexpr std::string_view kServed = "mlflow-artifacts:";
  if (!artifact_uri.starts_with(kServed)) return false;
  // Whatever host it names, the file and the credentials go only to the one that the user named.
  std::string path = artifact_uri.substr(kServed.size());
  if (path.starts_with("//")) path.erase(0, path.find('/', 2));
  answer_of(request("PUT", concat("/api/2.0/mlflow-artifacts/artifacts", path, '/', file.filename().string()),
                    read_text(file, UINT64_MAX), "application/octet-stream"));
  return true;
}

std::string mlflow_key(const std::string& name) {
  constexpr size_t kLongest = 250;
  std::string key = name;
  for (size_t i = 0; i < key.size(); ++i) {
    // It must also serve as a plain, relative path.
    const bool is_inner = i > 0 && i + 1 < key.size() && key[i - 1] != '/' && key[i - 1] != '.';
    const bool is_allowed = std::isalnum(static_cast<unsigned char>(key[i])) != 0 || key[i] == '-' ||
                            key[i] == ' ' || ((key[i] == '/' || key[i] == '.') && is_inner);
    if (!is_allowed) key[i] = '_';
  }
  if (key == name && key.size() <= kLongest) return key;
  return fmt::format("{:.{}}_{:08x}", key, kLongest - 9, Digest().add(name).value() >> 32U);
}

std::string mlflow_value(const std::string& text) {
  constexpr size_t kLongest = 500;
  return text.size() <= kLongest ? text : fmt::format("{:.{}}...", text, kLongest - 3);
}

}  // namespace dtengine
