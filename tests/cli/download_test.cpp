#include "tests/support/ranks_fixture.h"
#include "tests/support/web_server.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Downloads : public RanksFixture {
 protected:
  void SetUp() override {  // NOLINT(readability-identifier-naming)
#ifndef DTENGINE_HAS_LIBCURL
    GTEST_SKIP() << "built without libcurl";
#endif
    RanksFixture::SetUp();
    ASSERT_THAT(dtengine({"export", "tiny.yaml", "--out", "start.pt"}), ends_with(0));
    file = read_text(scratch / "start.pt");
  }

  Outcome start_from(const std::string& address, const WebServer& hub, const Arguments& more = {},
                     Environment environment = {}) {
    environment.merge(Environment{{"DTENGINE_CACHE", scratch / "cache"},
                                  {"HF_ENDPOINT", hub.address() + "/"},
                                  {"HF_TOKEN", "secret"},
                                  {"HF_HUB_OFFLINE", ""},
                                  {"no_proxy", "127.0.0.1"}});
    return run(concat("run", ++runs), Arguments{"weights=" + address, "train.length=1 step"} + more,
               environment);
  }

  size_t cached_files() const { return list_folder(scratch / "cache/weights").size(); }

  std::string file;
  int runs = 0;
};

TEST_F(Downloads, FromTheHubHappenOnceAndKeepTheTokenFromOtherServers) {
  const WebServer store([&](const std::string&) { return WebServer::response(200, file); });
  const WebServer hub([&](const std::string& request) {
    return request.find("/pytorch_model.bin ") == std::string::npos
               ? WebServer::response(404, "")
               : WebServer::response(302, "", "Location: " + store.address() + "/blob\r\n");
  });
  ASSERT_THAT(start_from("hf://owner/repo@v2", hub, ranks(2)), ends_with(0));
  ASSERT_THAT(start_from("hf://owner/repo@v2", hub), ends_with(0));
  EXPECT_THAT(hub.requests(),
              testing::ElementsAre(StartsWith("GET /owner/repo/resolve/v2/model.safetensors "),
                                   HasSubstr("Authorization: Bearer secret")));
  EXPECT_THAT(store.requests(), testing::ElementsAre(Not(HasSubstr("secret"))));
  EXPECT_EQ(cached_files(), 1);
}

TEST_F(Downloads, GoThroughAProxy) {
  const WebServer origin([](const std::string&) { return WebServer::response(404, ""); });
  const WebServer proxy([&](const std::string&) { return WebServer::response(200, file); });
  ASSERT_THAT(start_from(origin.address() + "/w.pt", origin, {},
                         {{"http_proxy", proxy.address()}, {"no_proxy", ""}, {"NO_PROXY", ""}}),
              ends_with(0));
  EXPECT_THAT(proxy.requests(),
              testing::ElementsAre(testing::AllOf(StartsWith("GET " + origin.address() + "/w.pt "),
                                                  Not(HasSubstr("secret")))));
}

TEST_F(Downloads, ThatFailLeaveNothingInTheCache) {
  const WebServer hub([&](const std::string& request) {
    if (request.starts_with("GET /a/private")) return WebServer::response(401, "");
    if (request.starts_with("GET /a/page")) return WebServer::response(200, "<html>Please sign in</html>");
    return WebServer::response(200, file).substr(0, file.size() / 2);
  });
  EXPECT_THAT(start_from("hf://a/private", hub), ends_with(2, {"hf://a/private", "401", "HF_TOKEN"}));
  EXPECT_THAT(start_from("hf://a/page", hub), ends_with(2, {"not a safetensors file"}));
  EXPECT_THAT(start_from("hf://a/cut", hub), ends_with(2, {"tried again", "the download failed"}));
  EXPECT_THAT(start_from("hf://nobody", hub), ends_with(2, {"give the owner and the repository"}));
  EXPECT_EQ(cached_files(), 0);
}

}  // namespace
}  // namespace dtengine::test
