// A data set gives samples by index. Its members are called from several threads at once.
// The engine adds the options `val_share`, `folds` and `classes`, so they need no code here.
#include "dtengine/dataset.h"

#include "dtengine/plugin.h"
#include "dtengine/random.h"

namespace {

constexpr dtengine::Size kSize{.height = 32, .width = 32};

class Bars : public dtengine::Dataset {
 public:
  struct Options {
    int64_t length = 512;  // For files, declare a std::filesystem::path: it is relative to the config.

    void declare(dtengine::Schema& schema) {
      schema.add("length", length, "the number of images").at_least(1);
    }
  };

  explicit Bars(const Options& options) : length_(options.length) {}

  dtengine::DatasetInfo info() const override { return {.size = length_, .class_names = {"across", "down"}}; }

  // What is known of a sample without reading it. This must be quick: samplers and `val_share` call it for
  // all.
  dtengine::SampleFacts facts(int64_t index) const override { return {.label = index % 2, .size = kSize}; }

  // For an image file, give read_image_file(path) of dtengine/io/image_paths.h; the engine decodes the bytes.
  // Throw InputError for a bad sample.
  dtengine::StoredSample read(int64_t index) const override {
    const int64_t label = facts(index).label;
    const auto place = static_cast<int>(dtengine::Rng(index).integer(0, kSize.height - 4));
    const dtengine::Rectangle across{.top = place, .size = {.height = 4, .width = kSize.width}};
    const dtengine::Rectangle down{.left = place, .size = {.height = kSize.height, .width = 4}};
    dtengine::Image image(kSize, 3, {0, 0, 0});
    image.fill(label == 0 ? across : down, {255, 255, 255});
    return {.image = std::move(image), .annotations = {.label = label}};
  }

  // The sample's name in messages and reports: as a rule, its file's path. It also decides whether
  // `val_share` holds the sample out.
  std::string name_of(int64_t index) const override { return "bar #" + std::to_string(index); }

 private:
  int64_t length_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Bars>("my_dataset", "White bars, across or down");
}
