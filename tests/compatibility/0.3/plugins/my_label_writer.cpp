// A label writer is a format of `dtengine predict --labels DIR --format my_label_writer`. It gives the files' paths
// and contents, and the engine writes them.
#include "dtengine/label_writer.h"

#include <string>
#include <vector>

#include "dtengine/plugin.h"

namespace {

class TextBoxes : public dtengine::LabelWriter {
 public:
  struct Options {
    int decimals = 1;

    void declare(dtengine::Schema& schema) {
      schema.add("decimals", decimals, "number of decimals of a box's corners").at_least(0).at_most(6);
    }
  };

  TextBoxes(const Options& options, const Context& context)
      : decimals_(options.decimals), class_names_(context.class_names) {
    if (!context.has_objects) throw dtengine::InputError("the format holds boxes, and the model gives none");
  }

  dtengine::ImageLabels add(const dtengine::LabelledImage& image) override {
    std::string text;
    for (const dtengine::Object& object : image.annotations.objects) {
      for (const double side : {object.box.left, object.box.top, object.box.right, object.box.bottom})
        text += dtengine::fixed_text(side, decimals_) + ' ';
      text += class_names_.at(object.label) + '\n';
    }
    return {.link = "images" / image.name, .files = {{"boxes" / image.name.stem() += ".txt", text}}};
  }

  // Files that describe the whole data set, such as a list of its images, would be returned here.
  dtengine::LabelFiles finish() override { return {}; }

 private:
  int decimals_;
  std::vector<std::string> class_names_;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<TextBoxes>("my_label_writer", "A text file for each image, with a box and its class on each line");
}
