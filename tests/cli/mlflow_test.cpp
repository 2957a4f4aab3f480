// Against a stand-in that holds to MLflow's documented limits. `tools/dev parity mlflow` uses the real
// server.
#include <csignal>
#include <regex>

#include "engine/runlog/metrics_log.h"
#include "engine/tracking/mlflow_client.h"
#include "tests/support/photos_fixture.h"
#include "tests/support/web_server.h"

namespace dtengine::test {
namespace {

using SentSeries = std::map<std::string, std::vector<std::pair<int64_t, double>>>;

struct StandInMlflow {
  bool is_down = false;
  std::vector<Json> runs;
  SentSeries metrics;
  std::map<std::string, std::string> params;
  std::map<std::string, std::string> tags;
  std::map<std::string, std::string> artifacts;

  std::string operator()(const std::string& request) {
    if (is_down) return WebServer::response(503, "");
    const size_t start = request.find(' ') + 1;
    const std::string path = request.substr(start, request.find(' ', start) - start);
    const std::string body = request.substr(request.find("\r\n\r\n") + 4);
    if (request.starts_with("PUT")) artifacts[path] = body;
    const Json reply = request.starts_with("POST")
                           ? answer(path.substr(path.rfind('/') + 1), Json::parse(body))
                           : Json{{"experiment", {{"experiment_id", "7"}}}};
    return WebServer::response(200, reply.dump());
  }

  Json answer(const std::string& route, Json body) {
    if (route == "create")
      runs.push_back({{"info", {{"run_id", "r"}, {"artifact_uri", "mlflow-artifacts://elsewhere/7/r"}}}});
    if (route == "update") runs.back()["info"]["status"] = body["status"];
    EXPECT_TRUE(body["metrics"].size() <= 1000 && body["params"].size() <= 100 && body["tags"].size() <= 100);
    for (const Json& each : body["metrics"]) metrics[each["key"]].emplace_back(each["step"], each["value"]);
    for (const Json& each : body["params"])
      EXPECT_TRUE(params.emplace(each["key"], each["value"]).second) << each;
    for (const Json& each : body["tags"]) tags[each["key"]] = each["value"];
    if (runs.empty()) return Json::object();
    Json& data = runs.back()["data"] = Json::object();
    for (const auto& [key, series] : metrics)
      data["metrics"].push_back({{"key", key}, {"step", series.back().first}});
    for (const auto& [key, value] : params) data["params"].push_back({{"key", key}, {"value", value}});
    for (const auto& [key, value] : tags) data["tags"].push_back({{"key", key}, {"value", value}});
    return {{"run", runs.back()}, {"runs", runs}};
  }
};

class Mlflow : public Photos {
 protected:
  Arguments tracked(const std::string& login = "") const {
    return {"mlflow.uri=" + server.address().insert(7, login), "train.log_every=1 step"};
  }

  void expect_whole(const std::string& name) {
    SentSeries logged;
    for (const Json& line : read_metrics(scratch / name / "metrics.jsonl")) {
      for (const auto& [key, value] : scalars_of(line)) logged[key].emplace_back(line["step"], value);
    }
    server.change([&] {
      ASSERT_EQ(mlflow.runs.size(), 1);
      EXPECT_EQ(mlflow.metrics, logged);
      EXPECT_EQ(mlflow.runs[0]["info"]["status"], "FINISHED");
      EXPECT_EQ(mlflow.params["optimizer.lr"], "0.05");
      for (const char* file : {"report.html", "final.safetensors"})
        EXPECT_TRUE(mlflow.artifacts[concat("/api/2.0/mlflow-artifacts/artifacts/7/r/", file)] ==
                    read_text(scratch / name / file))
            << file;
    });
  }

  StandInMlflow mlflow;
  WebServer server{std::ref(mlflow)};
};

TEST_F(Mlflow, AKilledRunGoesOnInTheSameRunAndNoStepIsThereTwice) {
  const Arguments longer = tracked() + Arguments{"train.length=60 epochs", "checkpoint.every=50 epochs"};
  ASSERT_THAT(train("run", longer, {{"TINY_FAULT", "kill 220"}}), ends_with(-SIGKILL));
  ASSERT_THAT(train("run", longer + ranks(2)), ends_with(0, {"resuming after step 200"}));
  expect_whole("run");
  ASSERT_THAT(train("run", longer + Arguments{"train.length=61 epochs", "--allow-changes"}), ends_with(0));
  expect_whole("run");
  EXPECT_THAT(mlflow.tags["changed.train.length"], testing::HasSubstr("61"));
}

TEST_F(Mlflow, WhatAnAbsentServerMissedIsSentLaterAndNoCredentialIsStored) {
  mlflow.is_down = true;
  const Arguments arguments = tracked("me:hunter2@");
  const Outcome alone = train("run", arguments);
  EXPECT_THAT(alone, ends_with(0, {"HTTP 503", "the same command sends the rest"}));
  EXPECT_THAT(server.requests().front(), testing::HasSubstr("Authorization: Basic bWU6aHVudGVyMg=="));
  server.change([&] { mlflow.is_down = false; });
  ASSERT_THAT(train("run", tracked(), {{"MLFLOW_TRACKING_TOKEN", "hunter2"}}),
              ends_with(0, {"already finished"}));
  EXPECT_THAT(server.requests().back(), testing::HasSubstr("Authorization: Bearer hunter2"));
  expect_whole("run");
  for (const auto& [name, content] : contents("run"))
    EXPECT_EQ(content.find("hunter2"), std::string::npos) << name;
  EXPECT_THAT(alone.out + alone.err, testing::Not(testing::HasSubstr("hunter2")));
}

TEST_F(Mlflow, AServerThatNeverAnswersIsGivenUpOn) {
  const Listener silent = listen_on_loopback(0);
  EXPECT_THAT(train("run", {concat("mlflow.uri=http://127.0.0.1:", silent.port)}),
              ends_with(0, {"completed", "is not up to date"}));
  close(silent.socket);
  EXPECT_THAT(train("other", {"mlflow.uri=file:///mlruns"}), ends_with(2, {"start `mlflow server`"}));
}

TEST(MlflowKeys, AreWithinItsRulesAndStayDistinct) {
  EXPECT_EQ(mlflow_key("val/bbox_map.1 a-b"), "val/bbox_map.1 a-b");
  std::set<std::string> keys;
  for (const std::string& name : std::vector<std::string>{"f1 (猫)", "f1 (犬)", "/a/../b//",
                                                          std::string(300, 'a'), std::string(301, 'a')}) {
    const std::string& key = *keys.insert(mlflow_key(name)).first;
    EXPECT_TRUE(key.size() <= 250 && std::regex_match(key, std::regex(R"([\w -]+([./][\w -]+)*)"))) << key;
  }
  EXPECT_EQ(keys.size(), 5);
  EXPECT_EQ(mlflow_value(std::string(600, 'a')).size(), 500);
}

}  // namespace
}  // namespace dtengine::test
