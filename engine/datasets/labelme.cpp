#include <set>

#include "dtengine/error.h"
#include "engine/datasets/annotated_images.h"
#include "engine/datasets/box_repairs.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelme_file.h"
#include "engine/images/file_kinds.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

/// An entry whose image is embedded has the JSON file in the image's place.
class Labelme : public AnnotatedImages {
 public:
  struct Options : AnnotatedImagesOptions {
    fs::path root;

    void declare(Schema& schema) {
      schema.add("root", root, "the folder with a JSON file for each image, also in subfolders").required();
      AnnotatedImagesOptions::declare(schema, "what an image without a JSON file is; by default, an error");
    }
  };

  Labelme(const Options& options, const Context& /*context*/)
      : root_(existing_spelling(options.root)), text_{.encoding = options.encoding} {
    std::vector<fs::path> annotations;
    for_each_file(root_, [&](const fs::path& file) {
      if (is_json(file)) annotations.push_back(file);
      if (has_image_extension(file.native())) images_by_stem_.emplace(stem_key(file), file);
    });
    for (const fs::path& path : annotations) add_annotated(path);
    if (entries.empty())
      throw InputError(display_path(root_) +
                       " has no JSON file of labelme; set 'root' to the folder that has them");
    std::vector<Entry> others;
    for (const auto& [stem, image] : images_by_stem_) {
      if (!annotation_of_.contains(image.lexically_normal()))
        others.push_back({.key = key_of(image), .image = image});
    }
    add_unannotated(std::move(others), options, "JSON file");
    refuse_relative_boxes("labelme");
    finish(options);
  }

 private:
  static bool is_json(const fs::path& file) { return lower_case(file.extension().native()) == ".json"; }
  static std::string stem_key(const fs::path& file) { return case_folded(composed(file.stem().native())); }
  std::string key_of(const fs::path& file) const {
    return file.lexically_relative(root_).replace_extension();
  }

  EncodedImage image_file(const Entry& entry) const override {
    if (!is_json(entry.image)) return read_image_file(entry.image);
    return image_from_base64(
        parse_labelme(text_.decode(read_text(entry.image))).value_or(LabelmeFile()).image_data);
  }

  void add_annotated(const fs::path& path) {
    std::string bytes = read_text(path);
    try {
      const std::optional<LabelmeFile> file = parse_labelme(text_.decode(std::move(bytes)));
      if (!file)
        return note_repair(described.repairs, "JSON files are left out, having no 'shapes'",
                           display_path(path));
      Entry entry{
          .key = key_of(path), .image = image_for(path, *file).lexically_normal(), .size = file->size};
      if (const auto [other, is_new] = annotation_of_.emplace(entry.image, path); !is_new)
        throw InputError(concat("it is for ", display_path(entry.image), ", as ", display_path(other->second),
                                " is; remove one"));
      add_objects(entry, *file, display_path(path));
      entries.push_back(std::move(entry));
    } catch (...) {
      rethrow_with_context(display_path(path));
    }
  }

  /// Its own name goes first, since `imagePath` stays as it was when both files are renamed.
  fs::path image_for(const fs::path& path, const LabelmeFile& file) const {
    fs::path stated =
        existing_spelling((path.parent_path() / portable_path(file.image_path)).lexically_normal());
    std::error_code ignored;
    const bool is_there = fs::is_regular_file(stated, ignored);
    if (is_there && stem_key(stated) == stem_key(path)) return stated;
    const auto only = [&](const fs::path& name, bool is_beside) {
      fs::path found;
      for (auto [image, last] = images_by_stem_.equal_range(stem_key(name)); image != last; ++image) {
        if (is_beside && image->second.parent_path() != path.parent_path()) continue;
        if (!found.empty())
          throw InputError(concat("its image could be ", display_path(found), " or ",
                                  display_path(image->second), "; correct its 'imagePath'"));
        found = image->second;
      }
      return found;
    };
    if (fs::path beside = only(path, /*is_beside=*/true); !beside.empty()) return beside;
    if (is_there) return stated;
    for (const fs::path& name : {path, stated}) {
      if (fs::path elsewhere = only(name, /*is_beside=*/false); !elsewhere.empty()) return elsewhere;
    }
    if (!file.image_data.empty()) return path;
    throw InputError(
        concat("there is no image '", file.image_path, "', and it embeds none; put the image beside it"));
  }

  void add_objects(Entry& entry, const LabelmeFile& file, const std::string& name) {
    std::map<std::pair<std::string, std::string>, size_t> groups;
    for (const LabelmeShape& shape : file.shapes) {
      const auto place = [&] { return concat("shape ", &shape - file.shapes.data() + 1, " of ", name); };
      if (shape.polygon.empty() && !shape.mask.is_defined()) {
        note_repair(described.repairs, "lines, points and polygons of under three points are left out",
                    place());
        continue;
      }
      if (shape.label == "__ignore__" || shape.label == "_background_") {
        note_repair(described.repairs, "shapes labelled __ignore__ or _background_ are left out", place());
        continue;
      }
      Box box = shape.mask.is_defined() ? shape.mask.bounds() : bounds_of_points(shape.polygon);
      if (!repair_box(box, file.size.value_or(Size()), described.repairs, place)) continue;
      const size_t index =
          shape.group
              ? groups.emplace(std::pair(shape.label, *shape.group), entry.objects.size()).first->second
              : entry.objects.size();
      if (index == entry.objects.size()) {
        entry.objects.push_back(
            {.box = box,
             .label = label_of(shape.label),
             .role = shape.is_difficult ? Object::Role::kDifficult : Object::Role::kOrdinary});
        entry.outlines.emplace_back();
      }
      Object& object = entry.objects[index];
      object.box = bounds_of_points(std::array{box.left, box.top, box.right, box.bottom}, object.box);
      if (shape.mask.is_defined()) object.mask = joined(object.mask, shape.mask);
      if (!shape.polygon.empty()) entry.outlines[index].push_back(shape.polygon);
      described.has_masks = described.has_masks || !shape.is_rectangle;
    }
  }

  fs::path root_;
  TextOptions text_;
  std::multimap<std::string, fs::path> images_by_stem_;
  std::map<fs::path, fs::path> annotation_of_;
};

}  // namespace

void register_labelme(Registry& registry) {
  registry.add<Divided<Labelme>>("labelme",
                                 "Images with rectangles, polygons, circles or masks, in labelme's JSON");
}

}  // namespace dtengine
