#include "plugins/datasets/masks/find_masks.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <map>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "plugins/datasets/common/folder_roles.h"
#include "plugins/datasets/masks/mask_classes.h"
#include "plugins/datasets/masks/mask_list.h"
#include "plugins/datasets/masks/mask_look.h"
#include "plugins/datasets/masks/mask_places.h"

namespace dtengine {
namespace {

/// One data set, by "train", "val" and "test".
using MaskSplits = std::map<std::string, MaskPlace>;

constexpr size_t kListStartBytes = 4096;

std::vector<MaskListRow> first_listed_rows(const FolderTree& tree, std::string_view list) {
  try {
    return parse_mask_list(tree.start_of(list, kListStartBytes));
  } catch (const InputError&) {
    return {};
  }
}

/// The lists in `folder`, by split. Of "train.txt" and "train_aug.txt", the plainer name counts. A list that
/// names no split is for training, if it is the only such list and none is named so.
std::map<std::string, std::string> lists_by_split(const FolderTree& tree, std::string_view folder,
                                                  const std::function<bool(std::string_view)>& fits) {
  std::vector<std::string_view> files = tree.files_in(folder);
  std::erase_if(files, [](std::string_view file) {
    const std::string extension = extension_of(file);
    return extension != ".txt" && extension != ".csv" && extension != ".tsv" && extension != ".lst";
  });
  constexpr size_t kMaxLists = 32;
  if (files.size() > kMaxLists) return {};
  std::erase_if(files, std::not_fn(fits));
  std::ranges::stable_sort(files, {}, &std::string_view::size);
  std::map<std::string, std::string> lists;
  std::vector<std::string_view> unnamed;
  for (const std::string_view file : files) {
    if (const std::optional<std::string> split = split_in_name(stem_of(file))) {
      lists.try_emplace(*split, file);
    } else {
      unnamed.push_back(file);
    }
  }
  if (unnamed.size() == 1 && !lists.contains("train")) {
    lists.emplace("train", unnamed.front());
    // VOC's trainval.txt has the validation images too.
    if (plain_word(stem_of(unnamed.front())).starts_with("trainval")) lists.erase("val");
  }
  return lists.contains("train") ? lists : std::map<std::string, std::string>();
}

/// The place of a list of images and masks, whose paths start in its folder or in one above.
std::optional<MaskPlace> place_of_pair_list(const FolderTree& tree, std::string_view list) {
  const std::vector<MaskListRow> rows = first_listed_rows(tree, list);
  for (std::string_view root = list; !root.empty();) {
    root = parent_of(root);
    MaskPlace place{.images = std::string(root), .masks = std::string(root), .list = std::string(list)};
    for (const MaskListRow& row : rows) {
      const std::string mask = joined_path(root, fs::path(row.mask).relative_path().native());
      if (!row.mask.empty() && row.mask != row.image && tree.has_file(mask)) place.examples.push_back(mask);
    }
    if (place.examples.empty()) continue;
    const std::optional<MaskPixels> mask = look_at_mask(tree, place.examples.front());
    const bool is_named = std::ranges::any_of(
        fs::path(place.examples.front()), [](const fs::path& part) { return names_masks(part.native()); });
    return is_named || (mask && is_flat_picture(*mask)) ? std::optional(place) : std::nullopt;
  }
  return std::nullopt;
}

/// A table may have a column of splits, which `mask_folder` does not read. So its name must give the split.
std::vector<MaskSplits> sets_in_pair_lists(const FolderTree& tree) {
  std::vector<MaskSplits> sets;
  for (const std::string_view folder : tree.folders(1)) {
    std::map<std::string_view, MaskPlace> places;
    const auto lists_pairs = [&](std::string_view list) {
      if (extension_of(list) != ".txt" && !split_in_name(stem_of(list))) return false;
      std::optional<MaskPlace> place = place_of_pair_list(tree, list);
      if (place) places[list] = std::move(*place);
      return place.has_value();
    };
    MaskSplits splits;
    for (const auto& [split, list] : lists_by_split(tree, folder, lists_pairs)) splits[split] = places[list];
    if (!splits.empty() && split_in_path(folder) == std::nullopt) sets.push_back(std::move(splits));
  }
  return sets;
}

/// Divides one folder of images by the lists of their names, if it has any.
MaskSplits divided_by_lists(const FolderTree& tree, const MaskPlace& place) {
  const std::span<const std::string> images = tree.files_below(place.images);
  const auto lists_images = [&](std::string_view list) {
    const std::vector<MaskListRow> rows = first_listed_rows(tree, list);
    // A list that names no split may be of anything, such as the images that have faults.
    if (rows.empty() || !split_in_name(stem_of(list)) || !rows.back().mask.empty()) return false;
    const std::string_view last = rows.back().image;
    const std::string_view name = has_image_extension(last) ? stem_of(last) : last_part_of(last);
    return std::ranges::any_of(images, [&](const std::string& image) { return stem_of(image) == name; });
  };
  for (const char* inner : {"ImageSets/Segmentation", "ImageSets/SegmentationContext", "splits", "",
                            "ImageSets", "ImageSets/Main"}) {
    const std::string folder = joined_path(parent_of(place.images), inner);
    // There, a list is a list of images, and the data set reports a name that it cannot find.
    const bool is_certain = folder.ends_with("Segmentation");
    MaskSplits splits;
    for (const auto& [split, list] : lists_by_split(tree, folder, [&](std::string_view file) {
           return is_certain ? !first_listed_rows(tree, file).empty() : lists_images(file);
         }))
      (splits[split] = place).list = list;
    if (!splits.empty()) return splits;
  }
  return {{"train", place}};
}

/// The pattern that has a `*` where the paths differ. They have the same number of parts.
std::string common_pattern(const std::string& first, const std::string& second) {
  std::vector<std::string> parts = absl::StrSplit(first, '/');
  const std::vector<std::string> others = absl::StrSplit(second, '/');
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = parts[i] == others.at(i) ? parts[i] : "*";
  return absl::StrJoin(parts, "/");
}

/// Whether a pattern would also take in the images of another split.
bool crosses_splits(const FolderTree& tree, const std::string& pattern, const std::string& split) {
  if (pattern.find('*') == std::string::npos) return false;
  return std::ranges::any_of(
      tree.folders(static_cast<int>(std::ranges::count(pattern, '/')) + 1), [&](std::string_view folder) {
        return fnmatch(pattern.c_str(), std::string(folder).c_str(), FNM_PATHNAME) == 0 &&
               split_in_path(folder).value_or("train") != split;
      });
}

/// Places that are laid out alike are the splits of one data set, or its areas.
std::vector<MaskSplits> sets_in_folders(const FolderTree& tree) {
  std::map<std::string, MaskSplits> by_layout;
  for (const MaskPlace& place : find_mask_places(tree)) {
    const auto depth = [](const std::string& path) {
      return path.empty() ? 0 : std::ranges::count(path, '/') + 1;
    };
    const std::string layout =
        concat(depth(place.images), ' ', depth(place.masks), ' ',
               place.images == place.masks ? "" : without_split_words(last_part_of(place.masks)));
    const auto [joined, is_new] =
        by_layout[layout].try_emplace(split_in_path(place.images).value_or("train"), place);
    joined->second.images = common_pattern(joined->second.images, place.images);
    joined->second.masks = common_pattern(joined->second.masks, place.masks);
  }
  std::vector<MaskSplits> sets;
  for (auto& [layout, splits] : by_layout) {
    std::erase_if(splits,
                  [&](const auto& split) { return crosses_splits(tree, split.second.images, split.first); });
    if (!splits.contains("train")) continue;
    const bool is_undivided = splits.size() == 1 && !split_in_path(splits["train"].images);
    sets.push_back(is_undivided ? divided_by_lists(tree, splits["train"]) : std::move(splits));
  }
  return sets;
}

/// Tables with a row for each image have names like those of class files.
bool has_row_for_each_image(const FolderTree& tree, std::string_view file) {
  const std::vector<MaskListRow> rows = first_listed_rows(tree, file);
  return !rows.empty() && has_image_extension(rows.back().image);
}

/// The class file that is nearest to the masks. One that gives values is better than one of names alone.
std::string nearest_class_file(const FolderTree& tree, const MaskPlace& place) {
  for (std::string_view folder = place.examples.front(); !folder.empty();) {
    folder = parent_of(folder);
    std::vector<std::string_view> files = tree.files_in(folder);
    std::erase_if(files, [&](std::string_view file) {
      return has_image_extension(file) || !names_class_file(file) || has_row_for_each_image(tree, file);
    });
    if (files.empty()) continue;
    return std::string(std::ranges::min(files, {}, [](std::string_view file) {
      const std::string stem = plain_word(stem_of(file));
      return extension_of(file) == ".txt" && stem != "labelmap" && !stem.starts_with("labelcol");
    }));
  }
  return "";
}

struct MaskTones {
  bool needs_nearest = false;
  bool is_0_and_255 = false;
};

MaskTones tones_of_masks(const FolderTree& tree, const MaskPlace& place) {
  MaskTones tones;
  bool has_white = false;
  bool has_others = false;
  for (const std::string& file : spread_sample(place.examples, 8)) {
    const std::optional<MaskPixels> mask = look_at_mask(tree, file);
    if (!mask) continue;
    const bool is_jpeg = extension_of(file).starts_with(".jp");
    const bool is_soft = is_jpeg ? is_black_and_white(*mask) : has_soft_edges(*mask);
    tones.needs_nearest = tones.needs_nearest || is_jpeg || is_soft;
    for (const MaskValue value : mask->distinct) {
      has_white = has_white || value == kUsualIgnoredValue;
      has_others = has_others || (!is_soft && value != kUsualIgnoredValue && value != MaskValue());
    }
  }
  tones.is_0_and_255 = has_white && !has_others;
  return tones;
}

/// For masks of black and white, two names are those of black and of white, and a single name is that of
/// white.
Value classes_option(const FolderTree& tree, const std::string& file, MaskTones tones) {
  if (!tones.is_0_and_255) return path_option(tree, file);
  try {
    ClassTable table = read_class_table(tree.absolute(file), {});
    if (table.names.size() == 1 && plain_word(table.names.front()) != "background")
      table.names.insert(table.names.begin(), "background");
    if (table.names.size() == 2 && table.colours.empty() && table.numbers.empty())
      return Value::map({{table.names[0], Value::literal("0")}, {table.names[1], Value::literal("255")}});
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the data set reports it.
  }
  return path_option(tree, file);
}

Value mask_folder_options(const FolderTree& tree, const MaskPlace& place, const std::string& class_file,
                          MaskTones tones) {
  Value options =
      Value::map({{"images", path_option(tree, place.images)}, {"masks", path_option(tree, place.masks)}});
  if (!place.list.empty()) options.set("list", path_option(tree, place.list));
  if (place.image_suffix) options.set("image_suffix", Value::string(*place.image_suffix));
  if (place.mask_suffix) options.set("mask_suffix", Value::string(*place.mask_suffix));
  if (!class_file.empty()) options.set("classes", classes_option(tree, class_file, tones));
  if (tones.needs_nearest) options.set("nearest_class", Value::literal("true"));
  return options;
}

FoundDataset mask_reading(const FolderTree& tree, const MaskSplits& splits) {
  const MaskPlace& training = splits.at("train");
  const MaskTones tones = tones_of_masks(tree, training);
  const bool is_listed = training.images == training.masks && !training.list.empty();
  FoundDataset found{.description = is_listed ? "the images and masks that " + training.list + " lists"
                                              : "masks in " + folder_text(training.masks),
                     .task = "segmentation",
                     .annotations = tree.absolute(is_listed ? training.list : parent_of(training.masks))};
  for (const auto& [split, place] : splits)
    set_split(found, split, mask_folder_options(tree, place, nearest_class_file(tree, place), tones));
  return found;
}

/// VOC data with boxes is for detection first. CVAT also writes XML files for images that only have masks.
bool has_voc_objects(const FolderTree& tree, const MaskPlace& place) {
  constexpr size_t kTriedFiles = 32;
  const std::span<const std::string> files =
      tree.files_below(joined_path(parent_of(place.masks), "Annotations"));
  return std::ranges::any_of(spread_sample(files, kTriedFiles), [&](const std::string& file) {
    return extension_of(file) == ".xml" &&
           start_of_annotations(tree.absolute(file)).find("<object") != std::string::npos;
  });
}

}  // namespace

std::vector<FoundDataset> find_masks(const FolderListing& listing) {
  const FolderTree tree(listing.root, listing.files);
  std::vector<MaskSplits> sets = sets_in_pair_lists(tree);
  if (sets.empty()) sets = sets_in_folders(tree);
  std::vector<FoundDataset> readings;
  for (const MaskSplits& splits : sets) {
    const MaskPlace& training = splits.at("train");
    if (!listing.named_file.empty() && listing.named_file != training.list &&
        listing.named_file != nearest_class_file(tree, training))
      continue;
    FoundDataset found = mask_reading(tree, splits);
    const bool has_objects = has_voc_objects(tree, training);
    if (has_objects) found.standing = FoundDataset::Standing::kOnRequest;
    readings.push_back(found);
    if (has_objects) continue;
    found.standing = FoundDataset::Standing::kOnRequest;
    for (const char* task : {"detection", "instance_segmentation"}) readings.emplace_back(found).task = task;
  }
  return readings;
}

}  // namespace dtengine
