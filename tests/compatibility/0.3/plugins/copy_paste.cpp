// Copy-paste (Ghiasi et al., 2021): pastes some of the objects of another training image over this one.
#include "dtengine/plugin.h"
#include "dtengine/transform.h"

namespace {

using dtengine::Mask;
using dtengine::Object;
using dtengine::Sample;
using dtengine::Size;

class CopyPaste : public dtengine::MultiImageTransform {
 public:
  struct Options {
    double share = 0.5;
    double min_visible = 0.25;

    void declare(dtengine::Schema& schema) {
      schema.add("share", share, "the probability that an object is pasted").at_least(0).at_most(1);
      schema.add("min_visible", min_visible, "the share of an object that must stay in view to be kept")
          .at_least(0)
          .at_most(1);
    }
  };

  explicit CopyPaste(const Options& options) : options_(options) {}

  void check(const dtengine::DatasetInfo& data) const override {
    if (!data.has_objects)
      throw dtengine::InputError("the data has no objects to paste; remove the transform");
  }

  void combine(Sample& sample, const dtengine::Partners& partners, dtengine::Rng& rng) const override {
    // The partner keeps its scale, and its middle is cropped or padded to the sample's size.
    const Size size = sample.image.size();
    Sample partner = partners.draw(rng);
    const Size own = partner.image.size();
    const dtengine::Rectangle middle{(own.height - size.height) / 2, (own.width - size.width) / 2, size};
    dtengine::Window{.area = middle, .output = size, .min_visible = options_.min_visible}.apply(partner);

    std::vector<Object> pasted;
    std::vector<Mask::Span> spans;
    for (Object& object : partner.annotations.objects) {
      if (object.role != Object::Role::kOrdinary || !rng.chance(options_.share)) continue;
      // An object without a mask is pasted with its whole box.
      const Mask outline = object.mask.is_defined() ? object.mask : Mask::from_box(size, object.box);
      for (const Mask::Span& span : outline.spans()) spans.push_back(span);
      pasted.push_back(std::move(object));
    }
    sample.cover(Mask::from_spans(size, std::move(spans)), partner, options_.min_visible);
    for (Object& object : pasted) sample.annotations.objects.push_back(std::move(object));
  }

 private:
  Options options_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<CopyPaste>("copy_paste", "Pastes objects of another training image over the image");
}
