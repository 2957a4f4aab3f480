// These must pass in every later version. See README.md in this folder.
#include "engine/config/stored.h"
#include "engine/data/fingerprint.h"
#include "engine/model/weights_source.h"
#include "tests/support/cli_fixture.h"
#include "tests/support/helpers.h"
#include "tests/support/packed_files.h"

namespace dtengine::test {
namespace {

/// Later versions may add keys, but every number and word of `released` must be there.
void expect_holds(const Json& now, const Json& released, double tolerance = 1e-4) {
  const Json flat = now.flatten();
  const Json expected = released.flatten();
  for (const auto& [key, value] : expected.items()) {
    ASSERT_TRUE(flat.contains(key)) << key;
    if (value.is_number_float()) {
      EXPECT_NEAR(flat.at(key), value, tolerance) << key;
    } else {
      EXPECT_EQ(flat.at(key), value) << key;
    }
  }
}

struct Release {
  std::string version;
  size_t plugins;
  std::vector<std::string> in_prediction;  ///< Of the run's task.
  std::string in_report;
  std::vector<fs::path> exports;
};

void PrintTo(const Release& release, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << release.version;
}

class Released : public Cli, public testing::WithParamInterface<Release> {
 protected:
  Released() {
    fs::copy(source_dir() / "tests/compatibility" / GetParam().version, scratch.path(),
             fs::copy_options::recursive);
  }

  static fs::path plugins() { return fixture("any").parent_path() / GetParam().version; }

  Outcome with_plugins(const Arguments& arguments) const {
    return dtengine(arguments, {{"DTENGINE_PLUGIN_PATH", plugins()}});
  }

  void expect_finished(const std::string& name) const {
    expect_holds(records(name), records("finished"));
    expect_holds(result(name), result("finished"));
  }
};

INSTANTIATE_TEST_SUITE_P(
    Versions, Released,
    testing::Values(Release{"0.1", 6, {"across", "down"}, "across", {"resnet.safetensors", "my_model.pt"}},
                    Release{"0.2", 6, {"grade"}, "off by", {"ssd.safetensors", "my_model.pt"}},
                    Release{"0.3", 7, {"across", "down"}, "across", {"lora.safetensors", "convnet.pt"}}));

TEST_P(Released, PluginsKeepTheirContracts) {
  const auto libraries = list_folder(plugins());
  ASSERT_EQ(libraries.size(), GetParam().plugins);
  for (const fs::path& library : libraries) EXPECT_THAT(dtengine({"check-plugin", library}), ends_with(0));
}

TEST_P(Released, RunResumesToTheSameResult) {
  ASSERT_THAT(with_plugins({"run", "run/config.yaml"}), ends_with(0, {"resuming after step"}));
  expect_finished("run");
}

TEST_P(Released, RunResumesFromTheConfigThatItStartedWith) {
  ASSERT_THAT(with_plugins({"run", "config.yaml", "output_dir=run"}), ends_with(0, {"resuming after step"}));
  expect_finished("run");
}

TEST_P(Released, RunAndCheckpointOpenInEveryCommand) {
  const Outcome best = with_plugins({"eval", "run", "--best", "--json"});
  ASSERT_THAT(best, ends_with(0));
  expect_holds(Json::parse(best.out)["metrics"], result("run")["best"]["metrics"]);

  const fs::path checkpoint = scratch / "run/checkpoints" / checkpoints("run").back();
  EXPECT_THAT(with_plugins({"predict", checkpoint, "image.png"}), ends_with(0, GetParam().in_prediction));
  for (const char* file : {"fused.pt", "fused.onnx"})
    EXPECT_THAT(with_plugins({"export", "run", "--out", file}), ends_with(0));
  EXPECT_THAT(with_plugins({"info", "run"}), ends_with(0, {"conv1"}));
  ASSERT_THAT(dtengine({"report", "run", "--out", "again.html"}), ends_with(0));
  EXPECT_THAT(
      read_text(scratch / "again.html"),
      testing::AllOf(testing::HasSubstr("interrupted"), testing::HasSubstr(GetParam().in_report),
                     testing::HasSubstr("data:image/png"), testing::HasSubstr(GetParam().version + ".0")));
}

TEST_P(Released, ExportsPredictTheSame) {
  for (const fs::path& file : GetParam().exports) {
    const Outcome outcome = with_plugins({"predict", file, "image.png", "--json", "--logits"});
    ASSERT_THAT(outcome, ends_with(0));
    expect_holds(Json::parse(outcome.out), Json::parse(read_text(scratch / file.stem() += ".json")));
  }
}

using ReleasedOnnx = Cli;

TEST_F(ReleasedOnnx, EachFormPredictsTheSame) {
  fs::copy(source_dir() / "tests/compatibility/0.3", scratch.path(), fs::copy_options::recursive);
  // In int8, one activation that is rounded the other way moves the output by a whole step.
  for (const auto& [name, tolerance] : std::map<std::string, double>{
           {"convnet-int8", 1e-2}, {"ssd-end-to-end", 1e-3}, {"unet-dynamic", 1e-2}}) {
    SCOPED_TRACE(name);
    const Outcome outcome = dtengine({"predict", name + ".onnx", "scene.png", "--json"});
    ASSERT_THAT(outcome, ends_with(0));
    expect_holds(Json::parse(outcome.out), Json::parse(read_text(scratch / (name + ".json"))), tolerance);
  }
}

struct StoredData {
  std::string folder;
  size_t formats;
  int config_version;
  int fingerprint_version;
};

void expect_released_samples(const StoredData& data) {
  const Scratch scratch;
  const ScopedCache cache(scratch.path());
  const fs::path folder = source_dir() / "tests/compatibility" / data.folder;
  const Json released = Json::parse(read_text(folder / "fingerprints.json"));
  ASSERT_EQ(released.size(), data.formats);
  for (const auto& [name, then] : released.items()) {
    SCOPED_TRACE(name);
    const Json config = {{"dtengine_config", data.config_version},
                         {"data", {{"batch_size", 1}, {"train", {{"dataset", then["dataset"]}}}}}};
    Problems problems;
    const Value stored = parse_stored(json_text(config), {.source = name, .folder = folder}, problems);
    DataOptions options;
    read_option(*stored.find("data"), options, {.problems = problems, .registry = registry()});
    problems.throw_if_any();
    const Fingerprint now =
        take_fingerprint(SampleSource(options, Split::kTraining), data.fingerprint_version);
    EXPECT_EQ(Json(now.labels), then["labels"]);
    EXPECT_EQ(now.annotations, then["annotations"].get<uint64_t>());
    EXPECT_EQ(Json(now.classes), then["classes"]);
    EXPECT_EQ(Json(numbers_in(now.images.to(at::kLong))), then["images"]);
  }
}

TEST(ReleasedData, EachFormatGivesTheSamplesThatItGave) {
  expect_released_samples(
      {.folder = "0.2-data", .formats = 12, .config_version = 3, .fingerprint_version = 1});
  expect_released_samples(
      {.folder = "0.3-data", .formats = 21, .config_version = 4, .fingerprint_version = 2});
}

TEST(ReleasedDetector, KeepsItsThreshold) {
  EXPECT_EQ(
      read_weights_file(source_dir() / "tests/compatibility/0.2/ssd.safetensors").metadata.best_threshold,
      0.13640344887971878);
}

}  // namespace
}  // namespace dtengine::test
