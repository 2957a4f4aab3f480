#include "plugins/datasets/common/listed_images.h"

#include <set>

#include "dtengine/error.h"
#include "dtengine/io/box_repairs.h"
#include "dtengine/io/file_finder.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/outermost_paths.h"
#include "dtengine/io/picture.h"
#include "dtengine/io/split_names.h"
#include "plugins/datasets/common/export_search.h"
#include "plugins/datasets/common/shapes.h"

namespace dtengine {
namespace {

std::vector<fs::path> annotation_files_at(const fs::path& path, const AnnotationFormat& format) {
  if (!is_folder(path)) return {path};
  std::vector<fs::path> files;
  for_each_file(path, [&](const fs::path& file) {
    if (is_in_format(file, format)) files.push_back(file);
  });
  if (files.empty())
    throw InputError(concat(display_path(path), " has no ", format.name,
                            " file; set 'annotations' to the file, or to a folder of such files"));
  return files;
}

std::set<fs::path> folders_with_images_below(const fs::path& root) {
  std::set<fs::path> folders = {root};
  for_each_file(root, [&](const fs::path& file) {
    if (!has_image_extension(file.native())) return;
    for (fs::path folder = file.parent_path(); folders.insert(folder).second;) folder = folder.parent_path();
  });
  return folders;
}

std::optional<Size> size_of_image_file(const fs::path& path) try {
  return Picture(read_image_file(path), {.range = LevelRange{.high = 1}}).size();
} catch (const InputError&) {
  return std::nullopt;  // It is reported when its turn comes.
}

/// The file may state it. Otherwise the file's own path or its image's may name it, but a file that is one
/// split as a whole is not divided again by the folders of its images.
std::string split_of_listed(const ListedImage& image, const fs::path& file, const fs::path& annotations,
                            const fs::path& root) {
  if (!image.split.empty()) return image.split;
  if (file == annotations && split_in_name(file.stem().native())) return "";
  if (file != annotations) {
    // A file that is named after its image says nothing by that name.
    const bool is_for_one = file.stem() == fs::path(image.path).stem();
    const fs::path inner = (is_for_one ? file.parent_path() : file).lexically_relative(annotations);
    if (std::optional<std::string> split = split_in_path(inner.native())) return *split;
  }
  return split_in_path(fs::path(image.path).parent_path().lexically_relative(root).native()).value_or("");
}

}  // namespace

void ListedImagesOptions::declare(Schema& schema) {
  schema
      .add("annotations", annotations,
           "the path of the annotation file, or of a folder that is searched for such files")
      .required();
  schema.add("root", root, "the folder of the images; by default, the folder of the annotations");
  AnnotatedImagesOptions::declare(schema,
                                  "whether an image that the annotations do not list, or list as unfinished, "
                                  "counts as background or is skipped; by default it is skipped");
}

void ListedImages::load(const AnnotationFormat& format, const ListedImagesOptions& options,
                        const Context& context, const Reader& reader) {
  const auto normal = [](const fs::path& path) {
    return (existing_spelling(fs::absolute(path)).lexically_normal() / "").parent_path();
  };
  const fs::path annotations = normal(options.annotations);
  const fs::path own_folder = is_folder(annotations) ? annotations : annotations.parent_path();
  const fs::path root = options.root.empty() ? own_folder : normal(options.root);
  std::vector<Source> sources;
  for (const fs::path& path : annotation_files_at(annotations, format)) {
    std::string bytes = read_text(path);
    try {
      sources.push_back(
          {path, reader.parse ? reader.parse(std::move(bytes)) : format.parse(std::move(bytes), options)});
    } catch (...) {
      rethrow_with_context(display_path(path));
    }
  }
  locate_images(sources, root);

  Listing listing{.annotations = annotations, .root = root};
  for (Source& source : sources) {
    AnnotationFile& content = source.content;
    try {
      if (reader.settle)
        reader.settle(content, [&](size_t index) { return size_of_image_file(content.images[index].path); });
      add_entries(source, listing);
    } catch (...) {
      rethrow_with_context(display_path(source.path));
    }
  }
  choose_use(options);
  keep_split(listing, context);
  take_or_leave_unannotated(listing, options);
  std::ranges::stable_sort(entries, {}, &Entry::key);

  std::set<fs::path> folders;
  for (const Entry& entry : entries) folders.insert(entry.image.parent_path());
  described.inputs = outermost_paths(folders);
  described.image_folder_option = "root";
  note_missing_outlines();
  refuse_relative_boxes(format.name);
  finish(options);
}

/// Each file's images are looked for in the nearest folder around it that has any, so that the same names may
/// be used again beside another file.
void ListedImages::locate_images(std::span<Source> sources, const fs::path& root) {
  const std::set<fs::path> bases = sources.size() > 1 ? folders_with_images_below(root) : std::set{root};
  std::map<fs::path, std::vector<ListedImage*>> by_base;
  for (auto& [path, content] : sources) {
    const bool is_inside = sources.size() > 1 && lies_within(path, root);
    const fs::path folder = is_inside ? path.parent_path() : root;
    fs::path base = folder;
    while (!bases.contains(base)) base = base.parent_path();
    for (ListedImage& image : content.images) {
      image.path = portable_path(image.path);
      if (base != folder) image.path = folder.lexically_relative(base) / image.path;
      by_base[base].push_back(&image);
    }
  }
  for (const auto& [base, listed] : by_base) {
    FileFinder finder(base, std::ssize(listed), [&images = listed](int64_t i) { return images[i]->path; });
    for (ListedImage* image : listed) {
      if (finder.is_needed()) image->path = finder.find(image->path).value_or(image->path);
      image->path = existing_spelling((base / image->path).lexically_normal());
    }
  }
}

void ListedImages::add_entries(const Source& source, Listing& listing) {
  for (const ListedImage& image : source.content.images) {
    const fs::path path = image.path;
    if (const auto [other, is_new] = listing.file_of.emplace(path, source.path); !is_new) {
      throw InputError(concat(display_path(path), " is already annotated in ", display_path(other->second),
                              "; keep one of the two annotations"));
    }
    if (!image.is_annotated) listing.unfinished.insert(path);
    listing.splits.push_back(split_of_listed(image, source.path, listing.annotations, listing.root));
    Entry& entry = entries.emplace_back(Entry{
        .key = lies_within(path, listing.root) ? path.lexically_relative(listing.root) : path.filename(),
        .image = path,
        .size = image.size,
        .has_shares = image.has_shares});
    for (const std::string& written : image.tags) {
      const std::string tag = composed(trimmed(written));
      if (!tag.empty() && std::ranges::count(entry.tags, tag) == 0) entry.tags.push_back(tag);
    }
    add_shapes(entry, image, source.path);
  }
  for (const Repair& repair : source.content.repairs) {
    for (const std::string& place : repair.cases) note_repair(described.repairs, repair.what, place);
  }
}

void ListedImages::add_shapes(Entry& entry, const ListedImage& image, const fs::path& file) {
  const double scale = image.has_shares ? kSizeForShares.width : 1;
  std::map<std::pair<std::string, std::string>, std::optional<size_t>> groups;
  for (const ListedShape& shape : image.shapes) {
    if (!shape.group.empty() && shape.has_outline()) groups.try_emplace({shape.label, shape.group});
  }
  for (const ListedShape& shape : image.shapes) {
    const auto place = [&] {
      return concat("shape ", &shape - image.shapes.data() + 1, " of ", entry.key, " in ",
                    display_path(file));
    };
    const std::string label = composed(trimmed(shape.label));
    if (label.empty() || (!shape.box && !shape.mask.is_defined() && shape.polygon.size() < 6)) {
      note_repair(described.repairs,
                  label.empty() ? "shapes have no label, and are left out"
                                : "lines, points and polygons of under three points are left out",
                  place());
      continue;
    }
    Box box =
        shape.box.value_or(shape.mask.is_defined() ? shape.mask.bounds() : bounds_of_points(shape.polygon));
    box = {box.left * scale, box.top * scale, box.right * scale, box.bottom * scale};
    if (!repair_box(box, entry.measured_size(), described.repairs, place)) continue;
    size_t index = entry.objects.size();
    if (const auto group = groups.find({shape.label, shape.group}); group != groups.end())
      index = group->second.emplace(group->second.value_or(index));
    add_part(entry, index,
             {.box = box,
              .label = label_of(label),
              .mask = shape.mask,
              .role = shape.is_difficult ? Object::Role::kDifficult : Object::Role::kOrdinary},
             scaled_points(shape.polygon, scale, scale));
    described.has_masks = described.has_masks || shape.has_outline();
  }
}

void ListedImages::keep_split(Listing& listing, const Context& context) {
  const std::vector<std::string>& splits = listing.splits;
  // Whatever is not held out is for training, such as CVAT's subset "default".
  std::map<std::string, std::string> roles;
  std::set<std::string> names;
  for (const std::string& split : std::set(splits.begin(), splits.end()))
    names.insert({split, roles[split] = split_in_name(split).value_or("train")});
  const bool is_divided = names.contains("train") && (names.contains("val") || names.contains("test"));
  std::string wanted = !context.is_validation ? "train" : names.contains("val") ? "val" : "test";
  if (context.split) wanted = usual_split(*context.split).value_or(*context.split);
  const bool is_role = usual_split(wanted).has_value();
  described.has_validation_split = !context.split && is_divided && names.contains("val");
  described.is_named_split = context.split && (wanted == "all" || is_divided || !is_role);
  if (wanted == "all" || (is_role && !is_divided)) return;
  if (!names.contains(wanted)) {
    names.erase("");
    names.insert("all");
    throw InputError(concat("the annotations have no split '", wanted, "'; ",
                            suggest(wanted, {names.begin(), names.end()})));
  }
  std::vector<Entry> kept;
  for (size_t i = 0; i < splits.size(); ++i) {
    if ((is_role ? roles[splits[i]] : splits[i]) == wanted) kept.push_back(std::move(entries[i]));
  }
  entries = std::move(kept);
  listing.kept_split = wanted;
}

std::vector<ListedImages::Entry> ListedImages::unlisted_images(const Listing& listing) const {
  const fs::path& root = listing.root;
  std::set<fs::path> folders;
  for (const Entry& entry : entries) folders.insert(entry.image.parent_path());
  std::vector<Entry> unlisted;
  for (const fs::path& folder : folders) {
    if (!lies_within(folder, root) || !is_folder(folder)) continue;
    const std::string split = split_in_path(folder.lexically_relative(root).native()).value_or("train");
    if (!listing.kept_split.empty() && split != listing.kept_split) continue;
    for (const fs::path& file : list_folder(folder)) {
      if (has_image_extension(file.native()) && !is_litter(file) && !listing.file_of.contains(file))
        unlisted.push_back({.key = file.lexically_relative(root), .image = file});
    }
  }
  return unlisted;
}

void ListedImages::take_or_leave_unannotated(const Listing& listing, const ListedImagesOptions& options) {
  std::vector<Entry> unlisted = unlisted_images(listing);
  if (options.unannotated == "background") {
    std::ranges::move(unlisted, std::back_inserter(entries));
    return;
  }
  const auto note = [&](const Entry& entry) {
    if (options.unannotated) return;
    note_repair(described.repairs,
                "images are not annotated, and are left out unless you add 'unannotated: background'",
                display_path(entry.image));
  };
  std::erase_if(entries, [&](const Entry& entry) {
    const bool is_unfinished = listing.unfinished.contains(entry.image);
    if (is_unfinished) note(entry);
    return is_unfinished;
  });
  if (may_share_folder_with_other_splits(listing.annotations, listing.root)) return;
  std::ranges::for_each(unlisted, note);
}

}  // namespace dtengine
