#include <algorithm>
#include <map>
#include <set>

#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelled_files.h"
#include "engine/datasets/mask_values.h"
#include "engine/datasets/repairs.h"
#include "engine/images/picture.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

/// An entry's label is the number of its mask file.
class MaskFolder : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions {
    fs::path images;
    fs::path masks;
    MaskClasses mask_classes;
    std::vector<MaskValue> ignore = {{UINT8_MAX}};
    std::optional<std::string> image_suffix;
    std::optional<std::string> mask_suffix;
    std::optional<std::string> unannotated;

    void declare(Schema& schema) {
      schema.add("images", images, "a folder of images, which may have subfolders").required();
      schema.add("masks", masks, "a folder with a mask for each, under the same path and name").required();
      schema.add("classes", mask_classes,
                 "a list or a file, in which a class's position is its value in the masks; or {name: value "
                 "or colour}");
      schema.add("ignore", ignore, "values that count in neither loss nor score, unless a class has them");
      schema.add("image_suffix", image_suffix,
                 "the end of an image's name that its mask's lacks, such as _leftImg8bit");
      schema.add("mask_suffix", mask_suffix, "the reverse, such as _mask; by default, the files show it");
      schema
          .add("unannotated", unannotated,
               "whether an image without a mask is left out, or is all of the first class")
          .one_of({"skip", "background"});
      declare_without_classes(schema);
      declare_encoding(schema);
    }
  };

  MaskFolder(const Options& options, const Context& context)
      : LabelledFiles(existing_spelling(options.images), options),
        masks_root_(existing_spelling(options.masks)) {
    described.fields = {
        {.name = kClassMap, .type = FieldSpec::Type::kClassIndex, .geometry = FieldSpec::Geometry::kMap}};
    pair_files(options);
    take_classes(options);
    require_pixels_of_each_class(context.is_validation ? 2 : described.class_names.size());
    if (const auto part = options.part_to_take(context)) divide(*part, options);
  }

  SampleFacts facts(int64_t /*index*/) const override { return {}; }

  StoredSample read(int64_t index) const override {
    EncodedImage image = read_image_file(root() / relative_path(index));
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
    origin.digest = file_status(masks_[label_of(index)]).value_or(FileStatus()).size;
    return origin;
  }

 private:
  /// By their path within `folder`, in one case and without the extension.
  static std::multimap<std::string, fs::path> images_in(const fs::path& folder) {
    std::multimap<std::string, fs::path> files;
    for_each_file(folder, [&](const fs::path& file) {
      if (is_image_file(file))
        files.emplace(case_folded(composed(file.lexically_relative(folder).replace_extension().native())),
                      file);
    });
    if (files.empty()) throw InputError(display_path(folder) + " has no images");
    return files;
  }

  /// The one ending that pairs most images, as in a.jpg and a_mask.png.
  static std::string evident_suffix(const std::vector<std::string>& stems,
                                    const std::multimap<std::string, fs::path>& masks, bool share_a_folder) {
    std::map<std::string, int64_t> votes;
    for (const std::string& stem : stems) {
      for (auto mask = masks.lower_bound(stem);
           mask != masks.end() && mask->first.starts_with(stem) && votes.size() < 1000; ++mask) {
        const std::string suffix = mask->first.substr(stem.size());
        if (suffix.empty() ? !share_a_folder || masks.count(stem) > 1
                           : std::string_view("_-. ").find(suffix.front()) != std::string_view::npos)
          ++votes[suffix];
      }
    }
    if (votes.empty()) return "";
    const auto best = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
    for (const auto& [suffix, count] : votes) {
      if (count == best->second && suffix != best->first && !best->first.empty())
        throw InputError(
            concat("the masks' names could end in '", best->first, "' or '", suffix, "'; set 'mask_suffix'"));
    }
    return best->first;
  }

  static bool is_named_as_mask(const std::string& name, const fs::path& file, const std::string& suffix) {
    return suffix.empty() ? lower_case(file.extension().native()) == ".png" : name.ends_with(suffix);
  }

  /// One of the two folders may be inside the other.
  static bool lies_in_nested(const fs::path& file, const fs::path& inner, const fs::path& outer) {
    return lies_within(file, inner) && lies_within(inner, outer);
  }

  void pair_files(const Options& options) {
    const std::multimap<std::string, fs::path> images = images_in(root());
    const std::multimap<std::string, fs::path> masks = images_in(masks_root_);
    const std::string ending = case_folded(options.image_suffix.value_or(""));
    std::vector<std::string> stems;
    stems.reserve(images.size());
    for (const auto& [stem, file] : images)
      stems.push_back(stem.substr(0, stem.size() - (stem.ends_with(ending) ? ending.size() : 0)));
    const bool share_a_folder = fs::equivalent(root(), masks_root_);
    const std::string suffix = options.mask_suffix ? case_folded(*options.mask_suffix)
                                                   : evident_suffix(stems, masks, share_a_folder);

    std::vector<std::string> unannotated;
    std::set<fs::path> paired;
    auto stem = stems.begin();
    for (const auto& [name, image] : images) {
      const std::string wanted = *stem++ + suffix;
      if (share_a_folder ? is_named_as_mask(name, image, suffix) : lies_in_nested(image, masks_root_, root()))
        continue;
      const fs::path mask = only_mask(masks, wanted, image);
      if (mask.empty()) unannotated.push_back(display_path(image));
      if (mask.empty() && options.unannotated != "background") continue;
      if (!mask.empty() && !paired.insert(mask).second)
        throw InputError(concat(display_path(mask), " fits two images, such as ", display_path(image),
                                "; remove or rename one"));
      add(image.lexically_relative(root()).native(), "");
      set_label(count() - 1, static_cast<int32_t>(masks_.size()));
      masks_.push_back(mask);
    }
    if (paired.empty()) {
      throw InputError(concat("no image has a mask: there are ", display_path(images.begin()->second),
                              " and ", display_path(masks.begin()->second),
                              "; give them the same names, or set 'image_suffix' and 'mask_suffix'"));
    }
    if (!unannotated.empty() && !options.unannotated)
      throw InputError(concat(unannotated.size(), " images have no mask, such as ", join(unannotated, 3),
                              "; add the masks, or set 'unannotated' to skip or background"));
    for (const auto& [name, mask] : masks) {
      if (!share_a_folder && name.ends_with(suffix) && !paired.contains(mask) &&
          !lies_in_nested(mask, root(), masks_root_))
        note_repair(described.repairs, "masks are left out, having no image", display_path(mask));
    }
  }

  static fs::path only_mask(const std::multimap<std::string, fs::path>& masks, const std::string& name,
                            const fs::path& image) {
    fs::path found;
    for (auto [mask, last] = masks.equal_range(name); mask != last; ++mask) {
      if (mask->second == image) continue;
      if (!found.empty())
        throw InputError(concat(display_path(found), " and ", display_path(mask->second),
                                " are masks of one image; remove one"));
      found = mask->second;
    }
    return found;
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

  fs::path masks_root_;
  std::vector<fs::path> masks_;  ///< Empty for an image that has none.
  std::map<MaskValue, float> labels_;
  bool wants_colours_ = false;
};

}  // namespace

void register_mask_folder(Registry& registry) {
  registry.add<MaskFolder>("mask_folder",
                           "Images with a grey, palette or colour mask for each, for semantic segmentation");
}

}  // namespace dtengine
