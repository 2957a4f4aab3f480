#include "tests/support/photos_fixture.h"
#include "tests/support/web_server.h"

namespace dtengine::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Downloads : public Photos {
 protected:
  void SetUp() override {  // NOLINT(readability-identifier-naming)
    Photos::SetUp();
    ASSERT_THAT(train("first", {"train.length=1 step"}), ends_with(0));
    file = read_text(scratch / "first/final.safetensors");
  }

  Outcome start_from(const std::string& address, const WebServer& hub, Environment environment = {},
                     const Arguments& more = {}) {
    environment.merge(Environment{{"HF_HOME", scratch / "hf"}, {"HF_ENDPOINT", hub.address() + "/"}});
    return train(concat("run", ++runs), Arguments{"weights=" + address, "train.length=1 step"} + more,
                 environment);
  }

  /// As the Hub gives a file that it serves itself.
  std::string from_hub(const std::string& request) const {
    const std::string whole =
        WebServer::response(200, file, concat("X-Repo-Commit: ", commit, "\r\nETag: \"", etag, "\"\r\n"));
    return request.starts_with("HEAD") ? whole.substr(0, whole.size() - file.size()) : whole;
  }

  fs::path repository() const { return scratch / "hf/hub/models--owner--repo"; }

  std::string file;
  std::string commit = std::string(40, 'a');
  std::string etag = "e1";
  int runs = 0;
};

TEST_F(Downloads, FromTheHubHappenOnceAndKeepTheTokenFromOtherServers) {
  const WebServer store([&](const std::string&) { return WebServer::response(200, file); });
  const WebServer hub([&](const std::string& request) {
    if (request.find("/pytorch_model.bin ") == std::string::npos) return WebServer::response(404, "");
    return WebServer::response(302, "",
                               concat("Location: ", store.address(), "/blob\r\nX-Repo-Commit: ", commit,
                                      "\r\nX-Linked-Etag: \"e1\"\r\nX-Linked-Size: ", file.size(), "\r\n"));
  });
  ASSERT_THAT(start_from("hf://owner/repo@v2", hub, {{"HF_TOKEN", "secret"}}, ranks(2)), ends_with(0));
  ASSERT_THAT(start_from("hf://owner/repo@v2", hub, {{"HF_TOKEN", "secret"}}), ends_with(0));
  EXPECT_THAT(hub.requests(), Each(AllOf(StartsWith("HEAD /owner/repo/resolve/v2/"),
                                         HasSubstr("Authorization: Bearer secret"))));
  EXPECT_THAT(store.requests(), ElementsAre(Not(HasSubstr("secret"))));
  EXPECT_EQ(read_text(repository() / "refs/v2"), commit);
  EXPECT_EQ(fs::read_symlink(repository() / "snapshots" / commit / "pytorch_model.bin"), "../../blobs/e1");
}

TEST_F(Downloads, UseWhatTheHubsOwnClientHasCached) {
  const WebServer hub([](const std::string&) { return WebServer::response(503, ""); });
  const Environment offline = {{"HF_HUB_OFFLINE", "Yes"}};
  EXPECT_THAT(start_from("hf://owner/repo", hub, offline), ends_with(2, {"HF_HUB_OFFLINE"}));
  scratch.write(repository() / "refs/main", commit);
  scratch.write(repository() / "snapshots" / commit / "model.safetensors", file);
  EXPECT_THAT(start_from("hf://owner/repo", hub, offline), ends_with(0));
  EXPECT_THAT(hub.requests(), testing::IsEmpty());
  EXPECT_THAT(
      start_from("hf://owner/repo", hub,
                 {{"HF_HUB_OFFLINE", "false"}, {"HF_HOME", "/absent"}, {"HF_HUB_CACHE", scratch / "hf/hub"}}),
      ends_with(0, {"503", "the copy in the cache"}));
}

TEST_F(Downloads, FollowAFileThatHasChanged) {
  const WebServer hub([&](const std::string& request) { return from_hub(request); });
  ASSERT_THAT(start_from("hf://owner/repo", hub), ends_with(0));
  ASSERT_THAT(train("second"), ends_with(0));
  hub.change([&] {
    file = read_text(scratch / "second/final.safetensors");
    commit = std::string(40, 'b');
    etag = "e2";
  });
  ASSERT_THAT(start_from("hf://owner/repo", hub), ends_with(0));
  EXPECT_LT(result("run2")["metrics"]["loss"], result("run1")["metrics"]["loss"]);
  EXPECT_EQ(read_text(repository() / "refs/main"), commit);
}

TEST_F(Downloads, FindTheTokenWhereTheHubsOwnClientDoes) {
  const WebServer hub([&](const std::string& request) { return from_hub(request); });
  scratch.write("hf/token", "from_home\n");
  const std::vector<std::pair<Environment, std::string>> cases = {
      {{}, "from_home"},
      {{{"HF_TOKEN_PATH", scratch.write("token", "from_path")}}, "from_path"},
      {{{"HUGGING_FACE_HUB_TOKEN", "old_name"}}, "old_name"},
      {{{"HUGGING_FACE_HUB_TOKEN", "old_name"}, {"HF_TOKEN", "new_name"}}, "new_name"}};
  for (const auto& [environment, token] : cases) {
    ASSERT_THAT(start_from("hf://owner/repo", hub, environment), ends_with(0));
    EXPECT_THAT(hub.requests().back(), HasSubstr("Bearer " + token + "\r\n"));
  }
  ASSERT_THAT(start_from("hf://owner/repo", hub, {{"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"}}), ends_with(0));
  EXPECT_THAT(hub.requests().back(), Not(HasSubstr("Authorization")));
}

TEST_F(Downloads, TakeEveryFormOfAddress) {
  const WebServer hub([&](const std::string& request) { return from_hub(request); });
  for (const auto& [address, path] : std::map<std::string, std::string>{
           {"hf://models/a/b", "/a/b/resolve/main/model.safetensors"},
           {"hf://datasets/a/b/in/w.pt", "/datasets/a/b/resolve/main/in/w.pt"},
           {"hf://a/b@refs/pr/1/my weights.pt", "/a/b/resolve/refs%2Fpr%2F1/my%20weights.pt"}}) {
    ASSERT_THAT(start_from(address, hub), ends_with(0));
    EXPECT_THAT(hub.requests().back(), HasSubstr(' ' + path + ' '));
  }
}

TEST_F(Downloads, WaitAsTheyAreToldAndResumeWhereTheyBroke) {
  int requests = 0;
  const size_t half = file.size() / 2;
  const WebServer hub([&](const std::string& request) {
    switch (++requests) {
      case 1:
        return WebServer::response(429, "", "Retry-After: 1\r\nX-Error-Message: Slow down\r\n");
      case 2:
        return from_hub(request);
      case 3:
        return from_hub(request).substr(0, from_hub(request).size() - file.size() + half);
      default:
        return WebServer::response(
            206, file.substr(half),
            concat("Content-Range: bytes ", half, '-', file.size() - 1, '/', file.size(), "\r\n"));
    }
  });
  ASSERT_THAT(start_from("hf://owner/repo", hub), ends_with(0, {"Slow down", "tried again in 1 s"}));
  EXPECT_THAT(hub.requests().back(), HasSubstr(concat("Range: bytes=", half, "-\r\n")));
  EXPECT_EQ(read_text(repository() / "blobs/e1"), file);
}

TEST_F(Downloads, GoThroughAProxy) {
  const WebServer origin([](const std::string&) { return WebServer::response(404, ""); });
  const WebServer proxy([&](const std::string&) { return WebServer::response(200, file); });
  ASSERT_THAT(start_from(origin.address() + "/w.pt", origin,
                         {{"http_proxy", proxy.address()}, {"HF_TOKEN", "secret"}}),
              ends_with(0));
  EXPECT_THAT(proxy.requests(),
              ElementsAre(AllOf(StartsWith("GET " + origin.address() + "/w.pt "), Not(HasSubstr("secret")))));
}

TEST_F(Downloads, ThatFailLeaveNothingToBeTakenForWeights) {
  file = "<html>Please sign in</html>";
  const WebServer hub([&](const std::string& request) {
    return request.starts_with("HEAD /a/private") ? WebServer::response(401, "") : from_hub(request);
  });
  EXPECT_THAT(start_from("hf://a/private", hub), ends_with(2, {"hf://a/private", "401", "HF_TOKEN"}));
  EXPECT_THAT(start_from("hf://owner/repo", hub), ends_with(2, {"not a safetensors file"}));
  EXPECT_THAT(start_from("hf://nobody", hub), ends_with(2, {"give the owner and the repository"}));
  EXPECT_THAT(contents(repository()), testing::IsEmpty());
}

TEST_F(Downloads, LeaveNoSecretInAnyFileOrOnTheConsole) {
  const WebServer server([&](const std::string& request) {
    // It repeats what it was sent, as some servers do.
    if (request.find("/gone") != std::string::npos)
      return WebServer::response(403, "",
                                 request.find("Bearer") != std::string::npos
                                     ? "X-Error-Message: bad tOkEn\r\n"
                                     : "X-Error-Message: bad sIgNaTuRe\r\n");
    return from_hub(request);
  });
  const auto address = [&](const char* name) {
    return concat("weights=http://me:${PW}@", server.address().substr(7), '/', name, "?sig=${SIG}");
  };
  Environment secrets = {
      {"PW", "pAsSwOrD"}, {"SIG", "sIgNaTuRe"}, {"HF_TOKEN", "tOkEn"}, {"HF_ENDPOINT", server.address()}};
  std::string seen;
  const auto expect = [&](int status, const Outcome& outcome) {
    EXPECT_THAT(outcome, ends_with(status));
    seen += outcome.out + outcome.err;
  };
  const auto with = [&](Environment more) {
    more.insert(secrets.begin(), secrets.end());
    return more;
  };
  expect(0, train("good", {address("w.pt")}, secrets));
  expect(0, train("hub", {"weights=hf://owner/repo"}, secrets));
  expect(1, train("failed", {address("w.pt")}, with({{"TINY_FAULT", "throw 6"}})));
  expect(0, train("failed", {address("w.pt")}, with({{"SIG", "renewed_sIgNaTuRe"}})));
  expect(1, train("stays_failed", {address("w.pt")}, with({{"TINY_FAULT", "nan 6"}})));
  expect(2, train("refused", {address("gone.pt")}, secrets));
  expect(2, train("refused", {"weights=hf://owner/gone"}, secrets));
  expect(2, train("good", {address("w.pt"), "optimizer.lr=1"}, secrets));
  expect(0, dtengine({"export", "photos.yaml", address("w.pt"), "--out", "export.pt"}, secrets));
  EXPECT_THAT(server.requests().front(),
              AllOf(HasSubstr("?sig=sIgNaTuRe"), HasSubstr("Authorization: Basic")));

  for (const auto& [name, content] : contents(".")) seen += name.string() + content;
  for (const char* secret : {"pAsSwOrD", "sIgNaTuRe", "tOkEn"})
    EXPECT_EQ(seen.find(secret), std::string::npos) << secret;
}

}  // namespace
}  // namespace dtengine::test
