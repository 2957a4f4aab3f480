#include <algorithm>
#include <charconv>
#include <map>
#include <pugixml.hpp>
#include <set>

#include "engine/datasets/box_repairs.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/class_list.h"
#include "engine/datasets/image_paths.h"
#include "engine/images/file_kinds.h"
#include "engine/util/digest.h"

namespace dtengine {
namespace {

std::string_view text_in(pugi::xml_node parent, const char* name) {
  return trimmed(parent.child_value(name));
}

double number_in(pugi::xml_node parent, const char* name) {
  std::string text(text_in(parent, name));
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  throw InputError(text.empty() ? concat("it has no <", name, ">")
                                : concat("<", name, "> is '", text, "', not a number"));
}

std::optional<Size> stated_size(pugi::xml_node size) {
  const auto side = [&](const char* name) {
    const double length = text_in(size, name).empty() ? 0 : number_in(size, name);
    return length >= 1 && length <= Image::kMaxPixels ? static_cast<int>(length) : 0;
  };
  const Size stated{.height = side("height"), .width = side("width")};
  return stated.height > 0 && stated.width > 0 ? std::optional(stated) : std::nullopt;
}

class Voc : public Dataset {
 public:
  struct Options {
    fs::path root;
    std::optional<std::string> split;

    void declare(Schema& schema) {
      schema.add("root", root, "the folder with Annotations and JPEGImages, or with both kinds of file")
          .required();
      schema.add("split", split,
                 "the name of a list in ImageSets/Main, such as train; by default, all images");
    }
  };

  explicit Voc(const Options& options)
      : annotation_folder_(is_folder(options.root / "Annotations") ? options.root / "Annotations"
                                                                   : options.root),
        image_folder_(is_folder(options.root / "JPEGImages") ? options.root / "JPEGImages" : options.root) {
    std::map<std::string, fs::path> images_by_stem;
    for (const fs::path& path : list_folder(image_folder_)) {
      if (!is_litter(path) && has_image_extension(path.native()))
        images_by_stem.emplace(composed(path.stem().native()), path);
    }
    for (const std::string& stem : options.split ? listed_stems(options.root, *options.split) : all_stems()) {
      const auto image = images_by_stem.find(composed(stem));
      add_sample(stem, image != images_by_stem.end() ? image->second : fs::path());
    }

    // Labels were given in order of appearance.
    std::vector<int64_t> sorted(labels_.size());
    for (const auto& [name, label] : labels_) {
      sorted[label] = std::ssize(info_.class_names);
      info_.class_names.push_back(name);
    }
    for (Entry& sample : samples_) {
      for (Object& object : sample.objects) object.label = sorted[object.label];
    }
    info_.size = std::ssize(samples_);
    info_.has_objects = true;
  }

  DatasetInfo info() const override { return info_; }

  SampleFacts facts(int64_t index) const override {
    SampleFacts facts{.size = samples_.at(index).size.value_or(Size())};
    for (const Object& object : samples_[index].objects) facts.object_labels.push_back(object.label);
    return facts;
  }

  StoredSample read(int64_t index) const override {
    const Entry& sample = samples_.at(index);
    return {.image = read_image_file(sample.image),
            .annotations = {.objects = sample.objects},
            .annotated_size = sample.size};
  }

  std::string name_of(int64_t index) const override { return display_path(samples_.at(index).image); }
  SourceId id_of(int64_t index) const override { return samples_.at(index).stem; }

  SampleOrigin origin(int64_t index) const override {
    const Entry& sample = samples_.at(index);
    Digest digest;
    digest.add(sample.size.value_or(Size()).text());
    for (const Object& object : sample.objects)
      digest.add(object.box).add(static_cast<uint64_t>(object.role));
    return {.file = sample.image, .name = sample.stem, .digest = digest.value()};
  }

 private:
  struct Entry {
    std::string stem;
    fs::path image;
    std::optional<Size> size;
    std::vector<Object> objects;
  };

  std::set<std::string> all_stems() const {
    std::set<std::string> stems;
    for (const fs::path& path : list_folder(annotation_folder_)) {
      if (!is_litter(path) && lower_case(path.extension().native()) == ".xml") stems.insert(path.stem());
    }
    return stems;
  }

  static std::set<std::string> listed_stems(const fs::path& root, const std::string& split) {
    const fs::path folder = root / "ImageSets" / "Main";
    const fs::path list = folder / (split + ".txt");
    if (!file_exists(list)) {
      std::vector<std::string> splits;
      for (const fs::path& path : list_folder(folder)) splits.push_back(path.stem());
      throw InputError(concat("there is no ", display_path(list), "; ", suggest(split, splits)));
    }
    const std::string text = as_utf8(read_text(list));
    std::set<std::string> stems;
    for (Lines lines(text); lines.next();) {
      const fs::path name = portable_path(trimmed(lines.text()));
      const bool has_extension = has_image_extension(name.native()) || name.extension() == ".xml";
      if (!name.empty()) stems.insert(has_extension ? name.stem() : name);
    }
    return stems;
  }

  /// <filename> is the last resort, as it goes stale when files are renamed.
  void add_sample(const std::string& stem, const fs::path& image) {
    fs::path path = existing_spelling(annotation_folder_ / (stem + ".xml"));
    if (const fs::path capitals = annotation_folder_ / (stem + ".XML");
        !file_exists(path) && file_exists(capitals))
      path = capitals;
    const std::string text = as_utf8(read_text(path));
    try {
      pugi::xml_document document;
      const auto result =
          document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
      if (!result) {
        const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, result.offset), '\n');
        throw InputError(concat("line ", line, ": it is not sound XML (", result.description(), ")"));
      }
      const pugi::xml_node root = document.child("annotation");
      if (!root) throw InputError("it has no <annotation>, so it is not in VOC's form");
      const fs::path named = fs::path(portable_path(text_in(root, "filename"))).filename();
      Entry& sample = samples_.emplace_back(Entry{
          .stem = stem,
          .image = !image.empty() ? image : image_folder_ / (named.empty() ? fs::path(stem + ".jpg") : named),
          .size = stated_size(root.child("size"))});
      int number = 0;
      for (const pugi::xml_node object : root.children("object")) add_object(object, ++number, path, sample);
    } catch (...) {
      rethrow_with_context(display_path(path));
    }
  }

  /// Its parts, such as a person's hands, are not objects.
  void add_object(pugi::xml_node node, int number, const fs::path& path, Entry& sample) {
    try {
      const std::string name = composed(text_in(node, "name"));
      const pugi::xml_node corners = node.child("bndbox");
      if (name.empty() || !corners)
        throw InputError(name.empty() ? "it has no <name>" : "it has no <bndbox>");
      const std::string difficult = lower_case(text_in(node, "difficult"));
      Object object{.box = {.left = number_in(corners, "xmin"),
                            .top = number_in(corners, "ymin"),
                            .right = number_in(corners, "xmax"),
                            .bottom = number_in(corners, "ymax")},
                    .label = labels_.emplace(name, labels_.size()).first->second,
                    .role = difficult.starts_with('1') || difficult == "true" ? Object::Role::kDifficult
                                                                              : Object::Role::kOrdinary};
      if (repair_box(object.box, sample.size.value_or(Size()), info_.repairs,
                     [&] { return concat("object ", number, " of ", display_path(path)); }))
        sample.objects.push_back(object);
    } catch (...) {
      rethrow_with_context(concat("object ", number));
    }
  }

  fs::path annotation_folder_;
  fs::path image_folder_;
  DatasetInfo info_;
  std::map<std::string, int64_t> labels_;
  std::vector<Entry> samples_;
};

}  // namespace

void register_voc(Registry& registry) {
  registry.add<Voc>("voc", "Images with boxes, in Pascal VOC's XML");
}

}  // namespace dtengine
