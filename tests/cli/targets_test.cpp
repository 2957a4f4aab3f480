// A weights file and a run's folder are data, and users' text stays text.
#include "tests/support/photos_fixture.h"
#include "tests/support/web_server.h"

namespace dtengine::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Targets : public Photos {
 protected:
  Targets() {
    fs::copy(fixture("third_party"), scratch / "plugin.so");
    EXPECT_THAT(train("run", {"plugin_paths=[plugin.so]"}), ends_with(0));
  }

  void write_weights_with(const std::string& config) const {
    TensorFile file = read_safetensors(scratch / "run/final.safetensors");
    file.metadata["config"] = config;
    write_safetensors(scratch / "theirs.safetensors", file);
  }

  void edit_config(const std::string& from, const std::string& to) const {
    std::string text = read_text(scratch / "run/config.yaml");
    scratch.write("run/config.yaml", text.replace(text.find(from), from.size(), to));
  }
};

TEST_F(Targets, AWeightsFileLoadsNoLibrary) {
  write_weights_with("{model: {name: tiny, norm: false}, plugin_paths: [., plugin.so]}");
  EXPECT_THAT(dtengine({"info", "theirs.safetensors"}), ends_with(2, {"no model is named 'tiny'"}));
  EXPECT_THAT(dtengine({"info", "theirs.safetensors", "plugin_paths=[plugin.so]"}), ends_with(0));
}

TEST_F(Targets, ARunsFolderLoadsOnlyLibrariesThatTheUserHasRun) {
  EXPECT_THAT(dtengine({"info", "run"}), ends_with(0));
  const Environment someone_else = {{"DTENGINE_CACHE", scratch / "their cache"}};
  const std::string remedy = concat("plugin_paths=[", (scratch / "plugin.so").string(), "]");
  EXPECT_THAT(dtengine({"info", "run"}, someone_else), ends_with(2, {"no model is named 'tiny'", remedy}));
  EXPECT_THAT(dtengine({"info", "run", remedy}, someone_else), ends_with(0));

  scratch.write("base.yaml", "plugin_paths: [plugin.so]");
  edit_config("seed:", "base: ../base.yaml\nseed:");
  EXPECT_THAT(dtengine({"info", "run"}, someone_else), ends_with(2, {"no model is named 'tiny'"}));
}

TEST_F(Targets, ReadNoVariable) {
  write_weights_with("{model: {name: tiny, norm: '${PRIVATE}'}}");
  edit_config("norm: false", "norm: ${PRIVATE}");
  for (const char* target : {"theirs.safetensors", "run"}) {
    const Outcome outcome = dtengine({"info", target, "plugin_paths=[plugin.so]"}, {{"PRIVATE", "hunter2"}});
    EXPECT_THAT(outcome, ends_with(2, {"cannot read the environment variable PRIVATE"}));
    EXPECT_THAT(outcome.err, Not(HasSubstr("hunter2")));
  }
}

TEST_F(Targets, StartNoDownload) {
  const WebServer server([](const std::string&) { return WebServer::response(404, ""); });
  const std::string address = server.address() + "/w.pt";
  write_weights_with(
      concat("{weights: '", address, "', model: {name: tiny, norm: false, weights: '", address, "'}}"));
  edit_config("\nweights: null", "\nweights: " + address);
  for (const char* target : {"theirs.safetensors", "run"})
    EXPECT_THAT(dtengine({"info", target, "plugin_paths=[plugin.so]"}), ends_with(0));
  EXPECT_THAT(server.requests(), testing::IsEmpty());
}

TEST_F(Targets, OfALaterFormatAreRefused) {
  write_weights_with("{dtengine_config: 99, model: tiny}");
  EXPECT_THAT(dtengine({"info", "theirs.safetensors"}), ends_with(2, {"config format 99", "newer dtengine"}));
}

TEST_F(Targets, AndNamesCannotSteerTheTerminal) {
  rename_class("red", "\x1b[2Jred\xc2\x9b\r");
  scratch.write("data/train/blue/\x1b]0;title\a.txt", "no image");
  ASSERT_THAT(train("named"), ends_with(0));
  for (const Arguments& command :
       {Arguments{"predict", "named", "data/val"}, Arguments{"check", "photos.yaml"},
        Arguments{"eval", "named", "eval.metrics=[confusion]"}}) {
    const Outcome outcome = dtengine(command);
    const std::string shown = outcome.out + outcome.err;
    EXPECT_THAT(outcome, ends_with(0, {"[2Jred"}));
    EXPECT_EQ(shown.find_first_of("\x1b\x9b\a\r"), std::string::npos) << join(command);
  }
}

}  // namespace
}  // namespace dtengine::test
