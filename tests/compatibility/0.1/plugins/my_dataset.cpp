// A data set gives samples by index. Its members are called from several threads at once.
#include "dtengine/dataset.h"

#include "dtengine/plugin.h"
#include "dtengine/random.h"

namespace {

constexpr dtengine::Size kSize{.height = 32, .width = 32};

class Bars : public dtengine::Dataset {
 public:
  struct Options {
    int64_t length = 512;  // For files, declare a std::filesystem::path: it is relative to the config.

    void declare(dtengine::Schema& schema) { schema.add("length", length, "number of images").at_least(1); }
  };

  explicit Bars(const Options& options) : length_(options.length) {}

  dtengine::DatasetInfo info() const override { return {.size = length_, .class_names = {"across", "down"}}; }

  // What samplers may know. It must be quick.
  dtengine::SampleFacts facts(int64_t index) const override { return {.label = index % 2, .size = kSize}; }

  // The image may also be a file's bytes, which the engine decodes. Throw InputError for a bad sample.
  dtengine::StoredSample read(int64_t index) const override {
    const int64_t label = facts(index).label;
    const auto place = static_cast<int>(dtengine::Rng(index).integer(0, kSize.height - 4));
    const dtengine::Rectangle across{.top = place, .size = {.height = 4, .width = kSize.width}};
    const dtengine::Rectangle down{.left = place, .size = {.height = kSize.height, .width = 4}};
    dtengine::Image image(kSize, 3, {0, 0, 0});
    image.fill(label == 0 ? across : down, {255, 255, 255});
    return {.image = std::move(image), .annotations = {.label = label}};
  }

  // For messages and reports: as a rule, the file's path.
  std::string name_of(int64_t index) const override { return "bar #" + std::to_string(index); }

 private:
  int64_t length_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Bars>("my_dataset", "White bars, across or down");
}
