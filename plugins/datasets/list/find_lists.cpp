#include "plugins/datasets/list/find_lists.h"

#include <map>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "plugins/datasets/common/folder_roles.h"
#include "plugins/datasets/list/list_evidence.h"
#include "plugins/datasets/masks/mask_classes.h"

namespace dtengine {
namespace {

bool is_training_list(const ListEvidence& list) {
  return split_in_path(list.file).value_or("train") == "train";
}

/// Beside class folders, a table with other titles more likely describes the images than labels them.
bool is_convincing(const ListEvidence& list, const FolderListing& listing) {
  if (list.file == listing.named_file) return list.finds_images || list.has_plain_labels;
  if (!list.finds_images) return false;
  if (!list.has_clear_columns && list.header.empty()) return false;
  return list.has_plain_labels || !list.images_are_in_class_folders;
}

/// The test list of a competition lacks the column of labels, or has one placeholder in it.
bool has_labels_like(const ListEvidence& scored, const ListEvidence& training) {
  if (split_in_path(scored.file) == "test" && scored.has_only_one_class) return false;
  return scored.header == training.header || scored.has_plain_labels;
}

/// Null unless the file names the classes from 0 on, without a gap. The classes then keep their numbers.
Value names_by_number(const fs::path& file) try {
  const ClassTable table = read_class_table(file, {});
  std::map<MaskValue, Value> by_number;
  for (int32_t i = 0; i < std::ssize(table.names); ++i)
    by_number[table.numbers.empty() ? MaskValue{i} : table.numbers[i]] = Value::string(table.names[i]);
  if (by_number.empty() || by_number.begin()->first.number != 0 ||
      by_number.rbegin()->first.number + 1 != std::ssize(table.names))
    return {};
  Value names = Value::list();
  for (auto& [number, name] : by_number) names.children.push_back(std::move(name));
  return names;
} catch (const InputError&) {
  return {};
}

/// The names for labels that are numbers, from a class file beside the list.
Value classes_beside(const FolderTree& tree, const std::string& list, const std::vector<ListEvidence>& all) {
  for (const std::string_view folder : {parent_of(list), parent_of(parent_of(list))}) {
    for (const std::string_view file : tree.files_in(folder)) {
      if (has_image_extension(file) || !names_class_file(file) ||
          std::ranges::count(all, file, &ListEvidence::file) > 0)
        continue;
      if (extension_of(file) != ".json") return path_option(tree, file);
      if (Value names = names_by_number(tree.absolute(file)); !names.is_null()) return names;
    }
  }
  return {};
}

Value list_options(const FolderTree& tree, const ListEvidence& list, const std::vector<ListEvidence>& all) {
  Value options = Value::map({{"file", path_option(tree, list.file)}});
  if (list.root) options.set("root", path_option(tree, *list.root));
  // A list that the user names may lie in a folder of its own, beside that of the images.
  if (!list.finds_images && !tree.has_image_below(""))
    options.set("root", Value::string(tree.absolute("").parent_path()));
  if (list.label_separator) options.set("label_separator", Value::string(*list.label_separator));
  Value classes = list.has_numbered_labels ? classes_beside(tree, list.file, all) : Value();
  if (!list.class_columns.empty()) classes = Value::list();
  for (const std::string& name : list.class_columns) classes.children.push_back(Value::string(name));
  if (!classes.is_null()) options.set("classes", std::move(classes));
  return options;
}

/// Makes the lists of one data set's splits agree, and removes those without labels.
void reconcile_splits(std::vector<ListEvidence>& lists, const FolderListing& listing) {
  const auto are_of_one_set = [](const ListEvidence& first, const ListEvidence& second) {
    return without_split_words(first.file) == without_split_words(second.file);
  };
  std::vector<ListEvidence> training;
  std::ranges::copy_if(lists, std::back_inserter(training), is_training_list);
  std::erase_if(lists, [&](const ListEvidence& list) {
    return !is_training_list(list) && list.file != listing.named_file &&
           std::ranges::none_of(training, [&](const ListEvidence& other) {
             return are_of_one_set(list, other) && has_labels_like(list, other);
           });
  });
  for (ListEvidence& list : lists) {
    for (const ListEvidence& other : lists) {
      if (!are_of_one_set(list, other)) continue;
      list.has_one_label_each = list.has_one_label_each && other.has_one_label_each;
      if (other.label_separator && (!list.label_separator || is_training_list(other)))
        list.label_separator = other.label_separator;
    }
  }
}

}  // namespace

std::vector<FoundDataset> find_lists(const FolderListing& listing) {
  const FolderTree tree(listing.root, listing.files);
  ImageIndex images(tree);
  std::vector<ListEvidence> lists;
  for (const std::string_view file : possible_lists(tree)) {
    std::optional<ListEvidence> list = examine_list(tree, file, images);
    if (list && is_convincing(*list, listing)) lists.push_back(std::move(*list));
  }
  reconcile_splits(lists, listing);
  std::vector<SplitFile> files;
  files.reserve(lists.size());
  for (const ListEvidence& list : lists)
    files.push_back({.path = list.file, .options = list_options(tree, list, lists)});

  std::vector<FoundDataset> readings;
  for (FoundDataset& found : readings_by_split(listing, files, "the list ")) {
    const ListEvidence& list = *std::ranges::find(
        lists, found.annotations, [&](const ListEvidence& own) { return tree.absolute(own.file); });
    if (list.has_test_rows && !found.test)
      found.test.emplace(found.train).set("split", Value::string("test"));
    if (list.group_column) found.train.set("group_column", Value::string(*list.group_column));
    if (list.has_one_label_each) readings.push_back(found);
    if (!list.has_class_columns && !list.label_separator && list.has_clear_columns) continue;
    found.task = "multi_label";
    if (list.has_one_label_each) found.standing = FoundDataset::Standing::kOnRequest;
    readings.push_back(std::move(found));
  }
  return readings;
}

}  // namespace dtengine
