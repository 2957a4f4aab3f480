#include "plugins/datasets/folder/find_class_folders.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "dtengine/io/class_matcher.h"
#include "dtengine/text.h"
#include "plugins/datasets/common/folder_roles.h"

namespace dtengine {
namespace {

using FolderPaths = std::vector<std::string_view>;

/// CVAT's ImageNet export puts the images that have no tag there.
constexpr const char* kUntaggedFolder = "no_label";

/// Whether most of the folder's images lie in its subfolders. A preview or a chart beside them is usual.
bool is_mostly_subfolders(const FolderTree& tree, std::string_view folder) {
  return 2 * tree.images_in(folder).size() < tree.files_below(folder).size() - tree.files_in(folder).size();
}

/// Goes down through folders that only wrap another, as in seg_train/seg_train.
std::string_view unwrapped(const FolderTree& tree, std::string_view folder) {
  for (;;) {
    const FolderPaths inner = image_subfolders(tree, folder);
    if (inner.size() != 1 || !is_mostly_subfolders(tree, folder) ||
        !is_mostly_subfolders(tree, inner.front()))
      return folder;
    folder = inner.front();
  }
}

/// Whether the folders are the parts of a data set, such as images/ and masks/, or train/ and test/.
bool are_parts_of_data(const FolderPaths& folders) {
  const auto count = [&](const auto& fits) {
    return std::ranges::count_if(folders, [&](std::string_view path) { return fits(last_part_of(path)); });
  };
  const auto is_part = [](std::string_view name) {
    const std::string word = plain_word(name);
    return split_in_name(name) || names_images(name) || names_masks(name) || word.starts_with("unlabel");
  };
  const auto is_plainly_images = [](std::string_view name) {
    return std::set<std::string>{"images", "imgs", "img", "jpegimages", "imgdir"}.contains(plain_word(name));
  };
  const auto splits = count([](std::string_view name) { return split_in_name(name).has_value(); });
  // "with_mask" and "without_mask" are classes, and so are "cat_images" and "dog_images".
  const bool are_all_parts = count(is_part) == std::ssize(folders) &&
                             (splits > 0 || (count(names_images) > 0 && count(names_masks) > 0));
  return count(is_plainly_images) > 0 || are_all_parts || (splits > 1 && 2 * splits >= std::ssize(folders));
}

bool holds_images_and_labels(const FolderTree& tree, std::string_view folder) {
  const FolderPaths inner = tree.subfolders(folder);
  const auto has = [&](const auto& fits) {
    return std::ranges::any_of(inner, [&](std::string_view path) { return fits(last_part_of(path)); });
  };
  return has(names_images) && has(names_masks);
}

/// The names of the class folders in `root`, or none if its subfolders are something else.
std::vector<std::string> classes_in_folder(const FolderTree& tree, std::string_view root) {
  const FolderPaths folders = image_subfolders(tree, root);
  if (!is_mostly_subfolders(tree, root) || are_parts_of_data(folders) ||
      std::ranges::any_of(folders,
                          [&](std::string_view path) { return holds_images_and_labels(tree, path); }))
    return {};
  std::vector<std::string> names;
  for (const std::string_view folder : folders) {
    if (last_part_of(folder) != kUntaggedFolder) names.emplace_back(last_part_of(folder));
  }
  return names;
}

Value class_folder_options(const FolderTree& tree, std::string_view root) {
  Value options = Value::map({{"root", path_option(tree, root)}});
  if (tree.has_image_below(joined_path(root, kUntaggedFolder)))
    options.set("exclude", Value::list({Value::string(kUntaggedFolder)}));
  return options;
}

/// The options of a validation or test folder, unless its images have no labels.
std::optional<Value> scored_folder_options(const FolderTree& tree, std::string_view folder,
                                           const ClassMatcher& trained) {
  // Tiny ImageNet lists the validation images, each with its class and a box.
  if (const std::string list = joined_path(folder, "val_annotations.txt");
      tree.has_file(list) && tree.has_image_below(joined_path(folder, "images"))) {
    return Value::map({{"name", Value::string("image_list")},
                       {"file", path_option(tree, list)},
                       {"root", path_option(tree, joined_path(folder, "images"))},
                       {"label_column", Value::string("2")}});
  }
  const std::string_view root = unwrapped(tree, folder);
  const std::vector<std::string> names = classes_in_folder(tree, root);
  // One folder of another name, such as "unknown", only wraps the images.
  if (names.empty() || (names.size() == 1 && !trained.find(names.front()))) return std::nullopt;
  return class_folder_options(tree, root);
}

std::optional<FoundDataset> class_folder_reading(const FolderTree& tree, std::string_view folder,
                                                 FolderPaths other_splits) {
  const std::string_view root = unwrapped(tree, folder);
  const std::vector<std::string> classes = classes_in_folder(tree, root);
  if (classes.size() < 2) return std::nullopt;
  FoundDataset found{.description = root.empty() ? "a folder for each class"
                                                 : "a folder for each class in " + folder_text(root),
                     .task = "classification",
                     .train = class_folder_options(tree, root),
                     .standing = FoundDataset::Standing::kFallback,
                     .annotations = tree.absolute(folder)};
  // Of "val" and "val_blurred", the plainer name comes last and counts.
  std::ranges::stable_sort(other_splits, std::greater(), &std::string_view::size);
  const ClassMatcher trained(classes);
  std::map<std::string, std::string_view> taken;
  for (const std::string_view other : other_splits) {
    const std::string split = split_in_name(last_part_of(other)).value_or("train");
    std::optional<Value> options =
        split != "train" ? scored_folder_options(tree, other, trained) : std::nullopt;
    if (!options) continue;
    set_split(found, split, std::move(*options));
    taken[split] = other;
  }
  std::vector<std::string> rest;
  for (const std::string_view other : other_splits) {
    if (other != folder && std::ranges::count(std::views::values(taken), other) == 0)
      rest.push_back(folder_text(other));
  }
  found.description += passed_over_text(rest);
  return found;
}

}  // namespace

std::vector<FoundDataset> find_class_folders(const FolderListing& listing) {
  if (!listing.named_file.empty()) return {};
  const FolderTree tree(listing.root, listing.files);
  const std::string_view top = unwrapped(tree, "");
  const FolderPaths folders = image_subfolders(tree, top);
  std::vector<FoundDataset> readings;
  for (const std::string_view folder : folders) {
    if (split_in_name(last_part_of(folder)) != "train") continue;
    if (auto found = class_folder_reading(tree, folder, folders)) readings.push_back(std::move(*found));
  }
  if (!readings.empty()) return readings;
  if (auto found = class_folder_reading(tree, top, {})) readings.push_back(std::move(*found));
  return readings;
}

}  // namespace dtengine
