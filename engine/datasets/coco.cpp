#include <algorithm>
#include <map>
#include <unordered_map>

#include "dtengine/error.h"
#include "engine/datasets/box_repairs.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/coco_file.h"
#include "engine/datasets/image_paths.h"
#include "engine/images/picture.h"
#include "engine/util/digest.h"

namespace dtengine {
namespace {

/// Where each id stands. Small whole numbers, the usual ids, are looked up in a table, which stays in cache.
class Positions {
 public:
  static constexpr int32_t kAbsent = -1;

  /// Gives the id's position, which is `position` unless it had one.
  int64_t add(const SourceId& id, int64_t position) {
    const SourceId key = comparable(id);
    const int64_t place = place_in_table(key);
    if (place == kAbsent) return others_.emplace(key, position).first->second;
    if (place >= std::ssize(table_)) table_.resize(place + 1, kAbsent);
    if (table_[place] == kAbsent) table_[place] = static_cast<int32_t>(position);
    return table_[place];
  }

  int64_t find(const SourceId& id) const {
    const SourceId key = comparable(id);
    if (const int64_t place = place_in_table(key); place != kAbsent)
      return place < std::ssize(table_) ? table_[place] : kAbsent;
    const auto found = others_.find(key);
    return found != others_.end() ? found->second : kAbsent;
  }

 private:
  static int64_t place_in_table(const SourceId& key) {
    const auto* whole = std::get_if<int64_t>(&key);
    return whole != nullptr && *whole >= 0 && *whole < 4'000'000 ? *whole : kAbsent;
  }

  std::vector<int32_t> table_;
  std::unordered_map<SourceId, int64_t> others_;
};

/// Sorted by id, as COCO's tools take them: the order of images decides between tied scores.
template <class Entry>
void sort_by_id(std::vector<Entry>& entries) {
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return comparable(entry.id); });
}

class Coco : public Dataset {
 public:
  struct Options {
    fs::path annotations;
    fs::path root;

    void declare(Schema& schema) {
      schema.add("annotations", annotations, "the JSON file").required();
      schema.add("root", root, "where the images' names start; by default, the file's folder");
    }
  };

  explicit Coco(const Options& options)
      : root_(options.root.empty() ? options.annotations.parent_path() : options.root) {
    std::string bytes = read_text(options.annotations);
    try {
      CocoFile file = parse_coco(std::move(bytes));
      outlines_ = std::move(file.outlines);
      const Positions labels = take_categories(std::move(file.categories));
      take_annotations(file.annotations, take_images(std::move(file.images)), labels);
    } catch (...) {
      rethrow_with_context(display_path(options.annotations));
    }
  }

  DatasetInfo info() const override { return info_; }

  SampleFacts facts(int64_t index) const override {
    SampleFacts facts{.size = images_.at(index).size};
    for (const StoredObject& object : objects_.at(index)) facts.object_labels.push_back(object.label);
    return facts;
  }

  StoredSample read(int64_t index) const override {
    EncodedImage file = read_image_file(path_of(index));
    const Size size = images_[index].size != Size() ? images_[index].size : Picture(file).size();
    StoredSample sample{.image = std::move(file), .annotated_size = size};
    for (const StoredObject& stored : objects_[index]) {
      Object& object = sample.annotations.objects.emplace_back(
          Object{.box = stored.box, .label = stored.label, .role = stored.role, .area = stored.area});
      if (!info_.has_masks) continue;
      object.mask = mask_of(stored, size);
      if (!object.area) object.area = object.mask.area();
    }
    return sample;
  }

  std::string name_of(int64_t index) const override { return display_path(path_of(index)); }
  SourceId id_of(int64_t index) const override { return images_.at(index).id; }

  SampleOrigin origin(int64_t index) const override {
    Digest digest;
    digest.add(images_.at(index).size.text());
    for (const StoredObject& object : objects_[index]) {
      digest.add(object.box).add(static_cast<uint64_t>(object.role)).add_real(object.area.value_or(0));
      for (uint32_t i = 0; i < object.polygons; ++i) {
        // The same numbers may be spaced otherwise once a tool has saved the file again.
        std::string numbers = outlines_.polygon_texts[object.first_polygon + i];
        std::erase_if(numbers, [](unsigned char letter) { return letter <= ' '; });
        digest.add(numbers);
      }
      if (object.mask >= 0) digest.add(outlines_.masks[object.mask].text());
    }
    const std::string name = portable_path(images_[index].file_name);
    return {.file = existing_spelling(path_of(index)),
            .name = name.starts_with('/') ? "" : name,
            .digest = digest.value()};
  }

 private:
  struct StoredObject {
    Box box;
    std::optional<double> area;
    int32_t label;
    Object::Role role;
    uint32_t first_polygon;
    uint32_t polygons;
    int32_t mask;
  };

  /// Tools also write the path that a file had on the labeller's machine.
  fs::path path_of(int64_t index) const {
    const fs::path path = root_ / portable_path(images_.at(index).file_name);
    const fs::path bare = root_ / path.filename();
    return path != bare && !file_exists(existing_spelling(path)) && bare_names_differ_ && file_exists(bare)
               ? bare
               : path;
  }

  Mask mask_of(const StoredObject& object, Size size) const {
    if (object.mask >= 0) {
      const Mask& mask = outlines_.masks[object.mask];
      if (mask.size() == size) return mask;
      throw InputError(
          concat("an object's mask is ", mask.size().text(), ", but the image is ", size.text()));
    }
    const auto [left, top, right, bottom] = object.box;
    return Mask::from_polygons(
        size, object.polygons > 0
                  ? outlines_.polygons(object.first_polygon, object.polygons)
                  : std::vector<std::vector<double>>{{left, top, right, top, right, bottom, left, bottom}});
  }

  Positions take_categories(std::vector<CocoCategory> categories) {
    if (categories.empty())
      throw InputError("it has no 'categories'; list them, each with an 'id' and a 'name'");
    sort_by_id(categories);
    Positions labels;
    std::map<std::string, int64_t> by_name;
    for (const auto& [id, name] : categories) {
      const auto [named, is_new] = by_name.emplace(name, info_.class_names.size());
      if (is_new) {
        info_.class_names.push_back(name);
        info_.class_ids.push_back(id);
      } else {
        note_repair(info_.repairs, "categories repeat a name, and are joined with the first",
                    concat(name, " (id ", id_text(id), ")"));
      }
      const int64_t label = labels.add(id, named->second);
      if (label == named->second) continue;
      throw InputError(concat("the categories '", info_.class_names[label], "' and '", name,
                              "' both have id ", id_text(id), "; give each its own"));
    }
    return labels;
  }

  Positions take_images(std::vector<CocoImage> images) {
    sort_by_id(images);
    Positions indices;
    std::vector<std::string> bare_names;
    for (CocoImage& image : images) {
      if (indices.add(image.id, std::ssize(images_)) == std::ssize(images_)) {
        bare_names.push_back(image.file_name.substr(image.file_name.find_last_of("/\\") + 1));
        images_.push_back(std::move(image));
      } else if (images_.back().file_name == image.file_name) {
        note_repair(info_.repairs, "images are listed twice, and taken once", image.file_name);
      } else {
        throw InputError(concat("the images '", images_.back().file_name, "' and '", image.file_name,
                                "' both have id ", id_text(image.id),
                                ", so their annotations cannot be told apart; give each its own"));
      }
    }
    std::ranges::sort(bare_names);
    bare_names_differ_ = std::ranges::adjacent_find(bare_names) == bare_names.end();
    info_.size = std::ssize(images_);
    objects_.resize(images_.size());
    return indices;
  }

  void take_annotations(const std::deque<CocoAnnotation>& annotations, const Positions& indices,
                        const Positions& labels) {
    info_.has_objects = true;
    info_.has_masks = !outlines_.masks.empty() || !outlines_.polygon_texts.empty();
    const bool are_all_crowds = std::ranges::all_of(annotations, &CocoAnnotation::is_crowd);
    int64_t number = 0;
    for (const CocoAnnotation& annotation : annotations) {
      ++number;
      const int64_t image = indices.find(annotation.image_id);
      const auto name = [&] {
        return concat(
            "annotation ", annotation.id ? id_text(*annotation.id) : concat("number ", number), " of ",
            image != Positions::kAbsent ? images_[image].file_name : "image " + id_text(annotation.image_id));
      };
      const int64_t label = labels.find(annotation.category_id);
      if (label == Positions::kAbsent)
        throw InputError(concat(name(), " has category ", id_text(annotation.category_id),
                                ", which is not in 'categories'; add it there"));
      if (image == Positions::kAbsent) {
        note_repair(info_.repairs, "annotations are left out, as their image is not in 'images'", name());
        continue;
      }
      if (are_all_crowds)
        note_repair(info_.repairs,
                    "objects are flagged as crowds; as that is all of them, the flag is ignored", name());
      take_object(
          annotation,
          {.area = annotation.area > 0 ? annotation.area : std::nullopt,
           .label = static_cast<int32_t>(label),
           .role = annotation.is_crowd && !are_all_crowds ? Object::Role::kCrowd : Object::Role::kOrdinary,
           .first_polygon = annotation.first_polygon,
           .polygons = annotation.polygons,
           .mask = annotation.mask},
          image, std::cref(name));
    }
  }

  void take_object(const CocoAnnotation& annotation, StoredObject object, int64_t index,
                   const std::function<std::string()>& name) {
    const Size size = images_[index].size;
    const bool has_outline = object.mask >= 0 || object.polygons > 0;
    if (object.mask >= 0 && size != Size() && outlines_.masks[object.mask].size() != size) {
      throw InputError(concat(name(), " has a mask of ", outlines_.masks[object.mask].size().text(),
                              ", but the image is ", size.text(), "; correct one of them"));
    }
    if (annotation.had_short_polygon)
      note_repair(info_.repairs, "polygons of under three points are left out", name());
    if (!annotation.box && !has_outline)
      return note_repair(info_.repairs, "annotations with neither a box nor an outline are left out", name());
    object.box = annotation.box ? *annotation.box : outline_bounds(object);
    if (!repair_box(object.box, size, info_.repairs, name)) return;
    if (info_.has_masks && !has_outline)
      note_repair(info_.repairs, "objects have no outline, so their masks fill their boxes", name());
    objects_[index].push_back(object);
  }

  Box outline_bounds(const StoredObject& object) const {
    if (object.mask >= 0) return outlines_.masks[object.mask].bounds();
    Box box{.left = INFINITY, .top = INFINITY, .right = -INFINITY, .bottom = -INFINITY};
    for (const std::vector<double>& polygon : outlines_.polygons(object.first_polygon, object.polygons)) {
      for (size_t i = 0; i < polygon.size(); i += 2) {
        box = {.left = std::min(box.left, polygon[i]),
               .top = std::min(box.top, polygon[i + 1]),
               .right = std::max(box.right, polygon[i]),
               .bottom = std::max(box.bottom, polygon[i + 1])};
      }
    }
    return box;
  }

  fs::path root_;
  DatasetInfo info_;
  std::vector<CocoImage> images_;
  bool bare_names_differ_ = false;
  std::vector<std::vector<StoredObject>> objects_;  ///< By image.
  CocoOutlines outlines_;
};

}  // namespace

void register_coco(Registry& registry) {
  registry.add<Coco>("coco", "Images with boxes and masks, in COCO's JSON");
}

}  // namespace dtengine
