#include <algorithm>
#include <map>

#include "dtengine/error.h"
#include "engine/datasets/box_repairs.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/voc_file.h"
#include "engine/datasets/voc_layout.h"
#include "engine/util/digest.h"

namespace dtengine {
namespace {

class Voc : public Dataset {
 public:
  struct Options : TextOptions {
    fs::path root;
    std::optional<std::string> split;
    std::optional<std::string> unannotated;
    bool skip_empty = false;

    void declare(Schema& schema) {
      schema.add("root", root, "the folder with Annotations and JPEGImages, or with both kinds of file")
          .required();
      schema.add(
          "split", split,
          "a list in ImageSets/Main, a subfolder, or all; by default, that of its role if there is one");
      schema.add("unannotated", unannotated, "what an image without an XML file is; by default, an error")
          .one_of({"background", "skip"});
      schema.add("skip_empty", skip_empty, "leave out images that have no object to train on");
      TextOptions::declare(schema);
    }
  };

  Voc(const Options& options, const Context& context) : info_{.has_objects = true} {
    const VocLayout layout(options.root, options.split, context.is_validation, options);
    for (const VocLayout::Key& key : layout.keys()) {
      if (const auto file = layout.annotation(key)) add_annotated(layout, key, *file, options);
    }
    add_unannotated(layout, options);
    refuse_relative_boxes();

    const std::vector<std::string> given = options.given_classes();
    const std::vector<int32_t> labels =
        given.empty() ? sort_classes(info_) : impose_classes(info_, given, std::vector(labels_.size(), true));
    for (Entry& sample : samples_) {
      for (Object& object : sample.objects) object.label = labels[object.label];
    }
    if (options.skip_empty)
      std::erase_if(samples_, [](const Entry& sample) { return !sample.has_trained_object(); });
    info_.size = std::ssize(samples_);
  }

  DatasetInfo info() const override { return info_; }

  SampleFacts facts(int64_t index) const override {
    SampleFacts facts{.size = samples_.at(index).size.value_or(Size())};
    for (const Object& object : samples_[index].objects) {
      if (is_trainable(object.box, facts.size)) facts.object_labels.push_back(object.label);
    }
    return facts;
  }

  StoredSample read(int64_t index) const override {
    const Entry& sample = samples_.at(index);
    return {.image = read_image_file(sample.image),
            .annotations = {.objects = sample.objects},
            .annotated_size = sample.size};
  }

  std::string name_of(int64_t index) const override { return display_path(samples_.at(index).image); }
  SourceId id_of(int64_t index) const override { return samples_.at(index).key; }

  SampleOrigin origin(int64_t index) const override {
    const Entry& sample = samples_.at(index);
    Digest digest;
    digest.add(sample.size.value_or(Size()).text());
    for (const Object& object : sample.objects)
      digest.add(object.box).add(static_cast<uint64_t>(object.role));
    return {.file = sample.image, .name = sample.key, .digest = digest.value()};
  }

 private:
  struct Entry {
    VocLayout::Key key;
    fs::path image;
    std::optional<Size> size;
    std::vector<Object> objects;

    bool has_trained_object() const {
      return std::ranges::any_of(objects, [&](const Object& object) {
        return object.role == Object::Role::kOrdinary && is_trainable(object.box, size.value_or(Size()));
      });
    }
  };

  void add_annotated(const VocLayout& layout, const VocLayout::Key& key, const fs::path& path,
                     const Options& options) {
    std::string bytes = read_text(path);
    try {
      const VocFile file = parse_voc(std::move(bytes), options);
      Entry& sample = samples_.emplace_back(
          Entry{.key = key, .image = layout.image(key, file.image_name), .size = file.size});
      if (const auto [other, is_new] = annotation_of_.emplace(sample.image, path); !is_new)
        throw InputError(concat("it is for ", display_path(sample.image), ", as ",
                                display_path(other->second), " is; join them, or remove one"));
      for (const VocObject& found : file.objects) {
        const auto [label, is_new] = labels_.emplace(found.name, labels_.size());
        if (is_new) info_.class_names.push_back(found.name);
        Object object{.box = found.box,
                      .label = label->second,
                      .role = found.is_difficult ? Object::Role::kDifficult : Object::Role::kOrdinary};
        if (repair_box(object.box, file.size.value_or(Size()), info_.repairs,
                       [&] { return concat("object ", found.number, " of ", display_path(path)); }))
          sample.objects.push_back(object);
      }
    } catch (...) {
      rethrow_with_context(display_path(path));
    }
  }

  /// Tools write no file for an image that has no object, and none for one that nobody has looked at.
  void add_unannotated(const VocLayout& layout, const Options& options) {
    if (options.unannotated == "skip") return;
    std::vector<std::string> names;
    for (const VocLayout::Key& key : layout.keys()) {
      if (layout.annotation(key)) continue;
      const fs::path image = layout.image(key);
      if (annotation_of_.contains(image)) continue;
      samples_.push_back({.key = key, .image = image});
      names.push_back(display_path(image));
    }
    if (names.empty() || options.unannotated) return;
    throw InputError(concat(names.size(), " images have no XML file (", join(names, 3),
                            "); add 'unannotated: background' if they have no objects, or 'unannotated: "
                            "skip' to leave them out"));
  }

  void refuse_relative_boxes() const {
    double farthest = 0;
    for (const Entry& sample : samples_) {
      for (const Object& object : sample.objects)
        farthest = std::max({farthest, object.box.right, object.box.bottom});
    }
    if (farthest > 0 && farthest <= 1.1)
      throw InputError("all its boxes lie within 0..1; write them in pixels, as VOC does");
  }

  DatasetInfo info_;
  std::map<std::string, int64_t> labels_;  ///< In order of appearance.
  std::map<fs::path, fs::path> annotation_of_;
  std::vector<Entry> samples_;
};

}  // namespace

void register_voc(Registry& registry) {
  registry.add<Voc>("voc", "Images with boxes, in Pascal VOC's XML");
}

}  // namespace dtengine
