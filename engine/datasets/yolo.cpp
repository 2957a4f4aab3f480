#include <set>

#include "dtengine/error.h"
#include "engine/datasets/annotated_images.h"
#include "engine/datasets/box_repairs.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/yolo_labels.h"
#include "engine/datasets/yolo_layout.h"

namespace dtengine {
namespace {

class Yolo : public AnnotatedImages {
 public:
  struct Options : AnnotatedImagesOptions {
    fs::path file;

    void declare(Schema& schema) {
      schema.add("file", file, "its data.yaml").required();
      AnnotatedImagesOptions::declare(
          schema, "what an image without a label file is; by default background, unless most are such",
          "a key of that file, trainval or all; by default, that of its role");
    }
  };

  Yolo(const Options& options, const Context& context) {
    const YoloLayout layout(options.file, options);
    common_size = kCommonSize;
    described.channels = layout.channels();
    take_classes(layout, options);
    const auto [split, is_validation] = options.own_split(context);
    std::vector<Entry> unlabelled;
    for (const auto& [image, key] : layout.images(split, is_validation)) {
      Entry entry{.key = fs::path(key).replace_extension(), .image = image};
      const fs::path labels = YoloLayout::label_file(image);
      if (!file_exists(labels)) {
        unlabelled.push_back(std::move(entry));
        continue;
      }
      if (const auto [other, is_new] = image_of_.emplace(labels, image); !is_new) {
        throw InputError(concat(display_path(labels), " fits both ", display_path(other->second), " and ",
                                display_path(image), "; remove or rename one"));
      }
      add_objects(entries.emplace_back(std::move(entry)), labels, layout, options);
    }
    add_unlabelled(std::move(unlabelled), options);
    note_missing_outlines();
    finish(options);
  }

 private:
  /// So that a thousandth of a side counts as the pixel by which a box may be over the edge.
  static constexpr Size kCommonSize = {1000, 1000};

  void take_classes(const YoloLayout& layout, const Options& options) {
    const std::vector<std::string> given = options.given_classes();
    for (const std::string& name :
         layout.names_its_classes() || given.empty() ? layout.class_names() : given) {
      if (labels_.emplace_back(label_of(name)) == std::ssize(described.class_ids)) {
        described.class_ids.emplace_back(std::ssize(labels_) - 1);
      } else {
        note_repair(described.repairs, "classes repeat a name, and are joined with the first", name);
      }
    }
    described.classes_are_given = true;
  }

  void add_objects(Entry& entry, const fs::path& file, const YoloLayout& layout, const Options& options) {
    std::string bytes = read_text(file);
    std::vector<YoloObject> objects;
    const size_t keypoint_numbers = layout.keypoint_numbers();
    try {
      objects = parse_yolo_labels(options.decode(std::move(bytes)), std::ssize(labels_), keypoint_numbers,
                                  kCommonSize.width);
    } catch (...) {
      rethrow_with_context(display_path(file));
    }
    std::set<std::tuple<int64_t, std::array<double, 4>, std::vector<double>>> seen;
    for (auto& [label, box, polygon, line] : objects) {
      const auto place = [&, number = line] { return concat(display_path(file), ", line ", number); };
      if (!seen.emplace(label, std::array{box.left, box.top, box.right, box.bottom}, polygon).second) {
        note_repair(described.repairs, "lines repeat an earlier one, and are left out, also of scores",
                    place());
        continue;
      }
      if (!repair_box(box, kCommonSize, described.repairs, place)) continue;
      entry.objects.push_back({.box = box, .label = labels_[label]});
      described.has_masks = described.has_masks || !polygon.empty();
      entry.outlines.push_back(polygon.empty() ? Polygons() : Polygons{std::move(polygon)});
    }
  }

  /// The format takes them for background. But if most are such, the labels are probably somewhere else.
  void add_unlabelled(std::vector<Entry> images, const Options& options) {
    if (entries.empty()) {
      throw InputError(concat("no image has a label file; that of ", display_path(images.front().image),
                              " would be ", display_path(YoloLayout::label_file(images.front().image))));
    }
    if (options.unannotated || images.size() > entries.size())
      return add_unannotated(std::move(images), options, "label file");
    for (Entry& image : images) {
      note_repair(described.repairs, "images have no label file, and count as background",
                  display_path(image.image));
      entries.push_back(std::move(image));
    }
  }

  void note_missing_outlines() {
    for (const Entry& entry : entries) {
      if (described.has_masks && std::ranges::any_of(entry.outlines, &Polygons::empty))
        note_repair(
            described.repairs,
            "images have objects without an outline, which have no part in the masks' loss and scores",
            display_path(entry.image));
    }
  }

  std::vector<int64_t> labels_;  ///< By the files' numbers.
  std::map<fs::path, fs::path> image_of_;
};

}  // namespace

void register_yolo(Registry& registry) {
  registry.add<Divided<Yolo, /*kHasOwnSplits=*/true>>(
      "yolo", "Images with boxes or polygons, in YOLO's text files under a data.yaml");
}

}  // namespace dtengine
