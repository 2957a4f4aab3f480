#include "tests/support/photos_fixture.h"

#include <csignal>

#include "dtengine/random.h"
#include "tests/support/image_files.h"

namespace dtengine::test {

Photos::Photos() {
  uint64_t seed = 0;
  for (const auto& [split, count] : {std::pair("train", 8), std::pair("val", 3)}) {
    for (const auto& [name, channel] : {std::pair("red", 0), std::pair("green", 1), std::pair("blue", 2)}) {
      for (int i = 0; i < count; ++i, ++seed)
        scratch.write(concat("data/", split, '/', name, '/', seed, ".png"), photo(channel, seed));
    }
  }
  scratch.write("photos.yaml",
                concat("plugin_paths: ['", fixture("third_party").string(), "']\ndevice: ", test_device(), R"(
threads: 1
deterministic: true
model: {name: tiny, norm: false}
data:
  batch_size: 6
  train: {dataset: {name: image_folder, root: data/train}}
  val: {dataset: {name: image_folder, root: data/val}}
  normalize: {mean: 0.5, std: 0.25}
optimizer: {name: sgd, lr: 0.05, momentum: 0.5}
train: {length: 3 epochs}
)"));
}

std::string Photos::photo(int channel, uint64_t seed) {
  Rng rng(seed);
  Image image({.height = 8, .width = 8}, 3);
  int position = 0;
  for (uint8_t& level : image.bytes()) level = rng.integer(0, 60) + (position++ % 3 == channel ? 180 : 0);
  return png_file(image);
}

Outcome Photos::train(const std::string& name, const Arguments& more, const Environment& environment) const {
  return dtengine(Arguments{"run", "photos.yaml", "output_dir=" + name} + more, environment);
}

void Photos::train_and_kill(const std::string& name, const Arguments& more) const {
  ASSERT_THAT(train(name, more, {{"TINY_FAULT", "kill 6"}}), ends_with(-SIGKILL));
}

Json Photos::scores(const Arguments& arguments) const {
  const Outcome outcome = dtengine(Arguments{"eval", "--json"} + arguments);
  EXPECT_THAT(outcome, ends_with(0));
  return outcome.status == 0 ? Json::parse(outcome.out).at("metrics") : Json::object();
}

void Photos::expect_true_scores(const std::string& name) const {
  const auto expect_true = [&](const Json& stated, const Arguments& arguments) {
    if (stated.empty()) return;
    const Json measured = scores(arguments);
    for (const auto& [key, score] : stated.items())
      EXPECT_NEAR(measured.value(key, NAN), score, 1e-5) << key << " of " << join(arguments);
  };
  const Json stated = result(name);
  expect_true(stated.at("metrics"), {name});
  if (!stated.at("best").is_null()) expect_true(stated.at("best").at("metrics"), {name, "--best"});
}

void Photos::move(const fs::path& from, const fs::path& to) const {
  fs::create_directories((scratch / to).parent_path());
  fs::rename(scratch / from, scratch / to);
}

void Photos::copy(const fs::path& from, const fs::path& to) const {
  fs::create_directories((scratch / to).parent_path());
  fs::copy(scratch / from, scratch / to, fs::copy_options::recursive);
}

void Photos::rename_class(const std::string& from, const std::string& to) const {
  for (const fs::path split : {"data/train", "data/val"}) move(split / from, split / to);
}

std::map<fs::path, std::string> Photos::contents(const fs::path& folder) const {
  std::map<fs::path, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch / folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(scratch / folder)] = read_text(entry);
  }
  return files;
}

}  // namespace dtengine::test
