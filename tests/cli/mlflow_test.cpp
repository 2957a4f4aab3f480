// Against a stand-in that holds to MLflow's documented limits. `tools/dev parity mlflow` uses the real
// server.
#include <csignal>
#include <regex>

#include "engine/runlog/metrics_log.h"
#include "engine/tracking/mlflow_client.h"
#include "tests/support/mlflow_server.h"
#include "tests/support/photos_fixture.h"

namespace dtengine::test {
namespace {

constexpr const char* kAtOnce = "Retry-After: 0\r\n";

class Mlflow : public Photos {
 protected:
  Arguments tracked(const std::string& login = "") const {
    return {"mlflow.uri=" + server.address().insert(7, login), "train.log_every=1 step"};
  }

  std::vector<StandInMlflow::Run> runs() {
    std::vector<StandInMlflow::Run> all;
    server.change([&] { all = mlflow.runs; });
    return all;
  }

  void intercept(const std::function<std::string(const std::string&)>& handler) {
    server.change([&] { mlflow.intercept = handler; });
  }

  /// That the last of `count` runs on the server is that of the folder `name`.
  void expect_whole(const std::string& name, size_t count = 1) {
    StandInMlflow::Series logged;
    for (const Json& line : read_metrics(scratch / name / "metrics.jsonl")) {
      for (const auto& [key, value] : scalars_of(line)) logged[key].emplace_back(line["step"], value);
    }
    ASSERT_EQ(runs().size(), count);
    StandInMlflow::Run run = runs().back();
    EXPECT_EQ(run.metrics, logged);
    EXPECT_EQ(run.status, "FINISHED");
    EXPECT_EQ(run.params["optimizer.lr"], "0.05");
    EXPECT_THAT(run.artifacts["report.html"], testing::HasSubstr("<h3>top1</h3>"));
    EXPECT_TRUE(run.artifacts["final.safetensors"] == read_text(scratch / name / "final.safetensors"));
  }

  StandInMlflow mlflow;
  WebServer server{std::ref(mlflow)};
};

TEST_F(Mlflow, AKilledRunGoesOnInTheSameRunAndNoStepIsThereTwice) {
  const Arguments longer =
      tracked() + Arguments{"train.length=60 epochs", "checkpoint.every=50 epochs", "optimizer.clip_norm=9"};
  ASSERT_THAT(train("run", longer, {{"TINY_FAULT", "kill 220"}}), ends_with(-SIGKILL));
  ASSERT_THAT(train("run", longer + ranks(2)), ends_with(0, {"resuming after step 200"}));
  expect_whole("run");
  ASSERT_THAT(train("run", longer + Arguments{"train.length=61 epochs", "optimizer.clip_norm=null",
                                              "--allow-changes"}),
              ends_with(0));
  expect_whole("run");
  EXPECT_THAT(runs()[0].tags["changed.train.length"], testing::HasSubstr("61"));
  EXPECT_EQ(runs()[0].tags["changed.optimizer.clip_norm"], "null");
}

TEST_F(Mlflow, AStartThatWasGivenUpDoesNotLendItsParameters) {
  ASSERT_THAT(train("run", tracked() + Arguments{"optimizer.lr=50"}, {{"TINY_FAULT", "throw 2"}}),
              ends_with(1));
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  expect_whole("run", 2);
  EXPECT_EQ(runs()[0].status, "FAILED");
  EXPECT_EQ(runs()[0].params["optimizer.lr"], "50");
}

TEST_F(Mlflow, AHistoryThatDiffersIsANewRun) {
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  const StandInMlflow::Run first = runs().at(0);
  fs::remove(scratch / "run/checkpoints" / checkpoints("run").back());
  ASSERT_THAT(train("run", tracked() + Arguments{"seed=1", "--allow-changes"}),
              ends_with(0, {"resuming after step 8"}));
  expect_whole("run", 2);
  EXPECT_TRUE(runs()[0] == first);
}

TEST_F(Mlflow, ACopyGetsARunOfItsOwnAndAMovedRunKeepsItsRun) {
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  move("run", "moved");
  ASSERT_THAT(train("moved", tracked() + Arguments{"train.length=4 epochs", "--allow-changes"}),
              ends_with(0));
  expect_whole("moved");
  const StandInMlflow::Run first = runs().at(0);
  copy("moved", "copy");
  ASSERT_THAT(train("copy", tracked() + Arguments{"train.length=5 epochs", "--allow-changes"}), ends_with(0));
  expect_whole("copy", 2);
  EXPECT_TRUE(runs()[0] == first);
}

TEST_F(Mlflow, ANewScoreAtTheSameStepIsSentAndShown) {
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  const double before = result("run")["metrics"]["top1"];
  // Wrong labels lower the score, and at one time and step MLflow would show the higher.
  move("data/val/red/24.png", "data/val/blue/24.png");
  ASSERT_THAT(train("run", tracked() + Arguments{"--allow-changes"}), ends_with(0));
  ASSERT_LT(result("run")["metrics"]["top1"], before);
  ASSERT_EQ(runs().size(), 1);
  EXPECT_EQ(runs()[0].latest["val/top1"]["value"], result("run")["metrics"]["top1"]);
  const StandInMlflow::Run sent = runs()[0];
  ASSERT_THAT(train("run", tracked()), ends_with(0, {"already finished"}));
  EXPECT_TRUE(runs()[0] == sent);
}

TEST_F(Mlflow, ValidationPicturesAreSentOnlyWithTheirKey) {
  move("data/val/red/24.png", "data/val/blue/24.png");
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  const std::string local = read_text(scratch / "run/report.html");
  ASSERT_THAT(local, testing::HasSubstr("data:image/"));
  EXPECT_THAT(runs().at(0).artifacts["report.html"],
              testing::AllOf(testing::HasSubstr("24.png"), testing::Not(testing::HasSubstr("data:image/"))));
  ASSERT_THAT(train("run", tracked() + Arguments{"mlflow.images=true"}), ends_with(0));
  EXPECT_TRUE(runs().at(0).artifacts["report.html"] == local);
}

TEST_F(Mlflow, ARefusedFileCostsNeitherTheStatusNorTheOtherFile) {
  intercept([](const std::string& path) {
    return path.ends_with("report.html") ? WebServer::response(413, "") : "";
  });
  ASSERT_THAT(train("run", tracked()), ends_with(0, {"for report.html, it answers HTTP 413"}));
  EXPECT_EQ(runs().at(0).status, "FINISHED");
  EXPECT_TRUE(runs().at(0).artifacts.contains("final.safetensors"));
  intercept([](const std::string& /*path*/) { return ""; });
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  expect_whole("run");
}

TEST_F(Mlflow, EveryRequestIsRepeatedAfterARateLimit) {
  intercept([count = 0](const std::string& /*path*/) mutable {
    return ++count % 2 == 1 ? WebServer::response(429, "", kAtOnce) : "";
  });
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  expect_whole("run");
}

TEST_F(Mlflow, TheStatusGoesBeforeASlowUploadWhichIsWaitedFor) {
  intercept([&](const std::string& path) {
    if (!path.ends_with("report.html")) return "";
    EXPECT_EQ(mlflow.runs.at(0).status, "FINISHED");
    std::this_thread::sleep_for(std::chrono::seconds(13));  // Longer than a first answer may take.
    return "";
  });
  ASSERT_THAT(train("run", tracked()), ends_with(0));
  expect_whole("run");
}

TEST_F(Mlflow, WhatAnAbsentServerMissedIsSentLaterAndNoCredentialIsStored) {
  intercept([](const std::string& /*path*/) { return WebServer::response(503, "", kAtOnce); });
  const Arguments arguments = tracked("me:hunter2@");
  const Outcome alone = train("run", arguments);
  EXPECT_THAT(alone, ends_with(0, {"HTTP 503", "the same command sends the rest"}));
  EXPECT_THAT(server.requests().front(), testing::HasSubstr("Authorization: Basic bWU6aHVudGVyMg=="));
  intercept([](const std::string& /*path*/) { return ""; });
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

TEST(MlflowLines, AreReadOnceAndOnlyWhenWhole) {
  const Scratch scratch;
  const fs::path path =
      scratch.write("metrics.jsonl", "{\"phase\":\"train\",\"step\":1}\n{\"phase\":\"val\",");
  uint64_t offset = 0;
  EXPECT_EQ(json_text(read_new_metrics(path, offset)), R"([{"phase":"train","step":1}])");
  EXPECT_TRUE(read_new_metrics(path, offset).empty());
  File::open_to_append(path).write("\"step\":1}\n");
  EXPECT_EQ(json_text(read_new_metrics(path, offset)), R"([{"phase":"val","step":1}])");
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
