// A transform changes a sample in place. One that moves pixels must call sample.move_annotations too.
#include "dtengine/transform.h"

#include "dtengine/plugin.h"

namespace {

class Stripe : public dtengine::Transform {
 public:
  struct Options {
    int height = 4;

    void declare(dtengine::Schema& schema) {
      schema.add("height", height, "the height of the stripe, in pixels").at_least(1);
    }
  };

  Stripe(const Options& options, const Context& context)
      : height_(options.height), color_(context.mean_color) {}

  // Validation leaves out a random transform. One that also changes the size overrides `evaluation_form`.
  std::optional<dtengine::TransformTraits> traits() const override {
    return dtengine::TransformTraits{.is_random = true, .changes_size = false};
  }

  // It runs on several threads at once. Draw only from `rng`, or a resumed run will see other images.
  void apply(dtengine::Sample& sample, dtengine::Rng& rng) const override {
    const dtengine::Size size = sample.image.size();
    const auto top = static_cast<int>(rng.integer(0, size.height - 1));
    sample.image.fill({.top = top, .size = {.height = height_, .width = size.width}}, color_);
  }

 private:
  int height_;
  dtengine::Color color_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Stripe>("my_transform", "Blanks a random stripe");
}
