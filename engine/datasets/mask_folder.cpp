#include <algorithm>
#include <map>
#include <set>

#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelled_files.h"
#include "engine/datasets/mask_pairs.h"
#include "engine/datasets/mask_values.h"
#include "engine/images/picture.h"

namespace dtengine {
namespace {

/// An entry's label is the number of its mask file.
class MaskFolder : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions, MaskPairOptions {
    MaskClasses mask_classes;
    std::vector<MaskValue> ignore = {{UINT8_MAX}};
    bool instances = false;
    bool skip_empty = false;

    void declare(Schema& schema) {
      MaskPairOptions::declare(schema);
      schema.add("classes", mask_classes,
                 "a list or a file, in which a class's position is its value in the masks; or {name: value "
                 "or colour}");
      schema.add("ignore", ignore, "values that count in neither loss nor score, unless a class has them");
      schema.add("instances", instances, "each value but 0 is one object of a single class, for detection");
      schema.add("skip_empty", skip_empty, "with `instances`, leave out images that have no object")
          .must([this] { return instances || !skip_empty; }, "needs 'instances: true'");
      declare_without_classes(schema);
      declare_encoding(schema);
    }
  };

  MaskFolder(const Options& options, const Context& context)
      : LabelledFiles(existing_spelling(options.images), options) {
    for (auto& [image, mask] : pair_masks(options, described.repairs)) {
      add(image, "");
      set_label(count() - 1, static_cast<int32_t>(masks_.size()));
      masks_.push_back(std::move(mask));
    }
    take_classes(options);
    if (options.instances) {
      take_instance_class(options);
    } else {
      described.fields = {
          {.name = kClassMap, .type = FieldSpec::Type::kClassIndex, .geometry = FieldSpec::Geometry::kMap}};
      require_pixels_of_each_class(context.is_validation ? 2 : described.class_names.size());
    }
    if (const auto part = options.part_to_take(context)) divide(*part, options);
  }

  SampleFacts facts(int64_t /*index*/) const override { return {}; }

  StoredSample read(int64_t index) const override {
    EncodedImage image = read_image_file(root() / relative_path(index));
    if (described.has_objects) {
      auto [size, objects] = objects_of(index);
      return {
          .image = std::move(image), .annotations = {.objects = std::move(objects)}, .annotated_size = size};
    }
    const fs::path& mask = masks_[label_of(index)];
    Field map;
    if (mask.empty()) {
      const Size size = Picture(image).size();
      map = Field({size.height, size.width}, std::vector<float>(int64_t{size.height} * size.width));
    } else {
      map = class_map_in(mask);
    }
    return {.image = std::move(image),
            .annotations = {.fields = {{kClassMap, map}}},
            .annotated_size = map.size()};
  }

  SampleOrigin origin(int64_t index) const override {
    SampleOrigin origin = LabelledFiles::origin(index);
    origin.annotation_file = masks_[label_of(index)];
    return origin;
  }

 private:
  void take_instance_class(const Options& options) {
    if (described.class_names.empty()) described.class_names = {"object"};
    if (described.class_names.size() > 1 || !options.mask_classes.values.empty())
      throw InputError(
          "a value in an instance mask is an object, and says nothing of its class; list one name as "
          "'classes'");
    described.has_objects = described.has_masks = true;
    ignored_ = options.ignore;
    refuse_ignored_objects();
    if (options.skip_empty) keep_if([&](int64_t index) { return !objects_of(index).second.empty(); });
  }

  /// Masks of 0 and 255 would otherwise have no objects, or only their soft rims.
  void refuse_ignored_objects() const {
    constexpr int64_t kMostRead = 16;
    int64_t marked = 0;
    int64_t kept = 0;
    for (int64_t index = 0; index < count(); index += 1 + (count() / kMostRead)) {
      try {
        const MaskPixels pixels = decode_mask(read_image_file(masks_[label_of(index)]), wants_colours_);
        marked += std::ranges::count_if(pixels.values, [](MaskValue value) { return value.number != 0; });
        for (const Object& object : instances_in(pixels, ignored_)) kept += object.mask.area();
      } catch (const InputError&) {
        continue;  // It is reported when its turn comes.
      }
    }
    if (2 * kept >= marked) return;
    throw InputError(
        "most marked pixels of its masks have a value in 'ignore'; if those are objects too, add 'ignore: "
        "[]'");
  }

  /// With their mask's size, if there is a mask.
  std::pair<std::optional<Size>, std::vector<Object>> objects_of(int64_t index) const {
    const fs::path& mask = masks_[label_of(index)];
    if (mask.empty()) return {};
    try {
      const MaskPixels pixels = decode_mask(read_image_file(mask), wants_colours_);
      return {pixels.size, instances_in(pixels, ignored_)};
    } catch (...) {
      rethrow_with_context("its mask " + display_path(mask));
    }
  }

  void take_classes(const Options& options) {
    const MaskClasses& given = options.mask_classes;
    described.class_names =
        given.listed.file.empty() ? given.listed.names : read_class_list(given.listed.file, options);
    described.classes_are_given = true;
    wants_colours_ = std::ranges::any_of(given.values, &MaskValue::is_colour);
    for (const MaskValue value : options.ignore) labels_[value.as_colour()] = -1;
    for (int32_t label = 0; label < std::ssize(described.class_names); ++label)
      labels_[(given.values.empty() ? MaskValue{label} : given.values[label]).as_colour()] =
          static_cast<float>(label);
  }

  /// It reads masks until it has seen `enough` classes. Masks of 0 and 255 under a list of two would
  /// otherwise train on the background alone, and score 1.
  void require_pixels_of_each_class(size_t enough) const {
    std::set<MaskValue> values;
    std::set<float> seen;
    const std::vector<std::string>& names = described.class_names;
    constexpr size_t kMostValuesShown = 256;
    for (size_t i = 0; i < masks_.size() && values.size() < kMostValuesShown && (!names.empty() || i < 100);
         ++i) {
      try {
        std::vector<MaskValue> own = masks_[i].empty()
                                         ? std::vector<MaskValue>()
                                         : decode_mask(read_image_file(masks_[i]), wants_colours_).values;
        values.insert(own.begin(), std::ranges::unique(own).begin());
      } catch (const InputError& error) {
        if (masks_.size() == i + 1 && values.empty())
          throw InputError(display_path(masks_[i]) + ": " + error.what());
      }
      if (masks_[i].empty()) seen.insert(0);
      for (const MaskValue value : values) {
        if (const auto label = labels_.find(value.as_colour()); label != labels_.end() && label->second >= 0)
          seen.insert(label->second);
      }
      if (!names.empty() && seen.size() >= std::min(enough, names.size())) return;
    }
    refuse_classes(values, seen);
  }

  [[noreturn]] void refuse_classes(const std::set<MaskValue>& values, const std::set<float>& seen) const {
    const std::vector<std::string>& names = described.class_names;
    std::vector<std::string> found(values.size());
    std::ranges::transform(values, found.begin(), &MaskValue::text);
    std::vector<std::string> missing;
    for (size_t label = 0; label < names.size(); ++label) {
      if (!seen.contains(static_cast<float>(label))) missing.push_back(names[label]);
    }
    throw InputError(
        concat(names.empty() ? "it needs 'classes'" : "no mask has a pixel of " + join(missing, 8),
               "; the masks have the values ", join(found, 16),
               ". Say what each means, as in 'classes: {background: 0, crack: 255}'"));
  }

  Field class_map_in(const fs::path& mask) const try {
    const MaskPixels pixels = decode_mask(read_image_file(mask), wants_colours_);
    std::vector<float> labels(pixels.values.size());
    for (size_t i = 0; i < labels.size(); ++i) {
      if (i > 0 && pixels.values[i] == pixels.values[i - 1]) {
        labels[i] = labels[i - 1];
        continue;
      }
      const auto label = labels_.find(pixels.values[i].as_colour());
      if (label == labels_.end()) {
        throw InputError(concat("row ", i / pixels.size.width, ", column ", i % pixels.size.width,
                                " has the value ", pixels.values[i].text(), ", which is none of the ",
                                described.class_names.size(), " classes; add it to 'classes' or 'ignore'"));
      }
      labels[i] = label->second;
    }
    return {{pixels.size.height, pixels.size.width}, std::move(labels)};
  } catch (...) {
    rethrow_with_context("its mask " + display_path(mask));
  }

  std::vector<fs::path> masks_;  ///< Empty for an image that has none.
  std::map<MaskValue, float> labels_;
  std::vector<MaskValue> ignored_;  ///< Among instances.
  bool wants_colours_ = false;
};

}  // namespace

void register_mask_folder(Registry& registry) {
  registry.add<MaskFolder>(
      "mask_folder", "Images with a grey, palette or colour mask for each: of classes, or of instances");
}

}  // namespace dtengine
