#include "plugins/datasets/common/annotation_file_search.h"

#include <algorithm>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/split_names.h"
#include "dtengine/text.h"
#include "plugins/datasets/common/folder_roles.h"

namespace dtengine {
namespace {

using FileNames = std::vector<std::string_view>;
/// By split. A file that names none is under "".
using FilesBySplit = std::map<std::string, std::string_view>;

/// A file that the user names may have its images, and the other splits, beside its own folder.
std::optional<FolderListing> listing_around_named_file(const FolderListing& listing) try {
  const std::string name = listing.root.filename();
  const bool lacks_images =
      plain_word(name).starts_with("annot") && !FolderTree(listing.root, listing.files).has_image_below("");
  if (listing.named_file.empty() || (!lacks_images && usual_split(name) != "train")) return std::nullopt;
  FolderListing wider{.root = listing.root.parent_path(),
                      .named_file = joined_path(name, listing.named_file)};
  for (const fs::path& folder : list_folder(wider.root)) {
    if (is_litter(folder) || !is_folder(folder) ||
        (!lacks_images && !usual_split(folder.filename().native())))
      continue;
    for_each_file(folder,
                  [&](const fs::path& file) { wider.files.push_back(file.lexically_relative(wider.root)); });
  }
  std::ranges::sort(wider.files);
  return wider;
} catch (const std::exception&) {
  return std::nullopt;
}

/// Each set has a file under "train" or "". A file of all the images often lies beside those of the splits,
/// and is then passed over.
std::vector<FilesBySplit> sets_of_files(const FileNames& files) {
  std::map<std::string, FileNames> by_split;
  for (const std::string_view file : files) by_split[split_in_path(file).value_or("")].push_back(file);
  const std::string leading = by_split.contains("train") ? "train" : "";
  std::vector<FilesBySplit> sets;
  if (!by_split.contains(leading)) {
    for (const std::string_view file : files) sets.push_back({{"", file}});
    return sets;
  }
  std::map<std::string, FilesBySplit> by_family;
  const bool is_only_set = by_split[leading].size() == 1;
  for (const char* split : {"val", "test"}) {
    const FileNames& others = by_split[split];
    for (const std::string_view file : others)
      by_family[without_split_words(is_only_set && others.size() == 1 ? by_split[leading].front() : file)]
               [split] = file;
  }
  for (const std::string_view file : by_split[leading])
    sets.emplace_back(by_family[without_split_words(file)])[leading] = file;
  return sets;
}

std::vector<std::string> files_of_no_set(const FileNames& files, const std::vector<FilesBySplit>& sets) {
  std::set<std::string_view> rest(files.begin(), files.end());
  for (const FilesBySplit& set : sets) {
    for (const auto& [split, file] : set) rest.erase(file);
  }
  return {rest.begin(), rest.end()};
}

/// Whether the file itself, or the folders of its images, set some of them apart for testing.
bool has_test_images(const AnnotationFile& file, std::string_view path) {
  const bool is_one_split = split_in_name(stem_of(path)).has_value();
  std::set<std::string> splits;
  for (const ListedImage& image : file.images) {
    const std::string place = !image.split.empty() || is_one_split
                                  ? image.split
                                  : std::string(parent_of(portable_path(image.path)));
    splits.insert(split_in_path(place).value_or("train"));
  }
  return splits.contains("train") && splits.contains("test");
}

/// Files in one folder that name the same images are versions of one export, and not its parts.
bool are_parts_of_one_set(const FolderTree& tree, const FileNames& files, const AnnotationFormat& format) {
  size_t count = 0;
  size_t for_one_image = 0;
  std::set<std::string> named;
  bool repeats = false;
  read_some(tree, spread_sample(files, 8), [&](std::string bytes) {
    const AnnotationFile file = format.parse(std::move(bytes), {});
    ++count;
    for_one_image += file.images.size() == 1 ? 1 : 0;
    for (const ListedImage& image : file.images) repeats = !named.insert(image.path).second || repeats;
  });
  std::set<std::string_view> folders;
  for (const std::string_view file : files) folders.insert(parent_of(file));
  return for_one_image == count || !repeats || folders.size() == files.size();
}

FoundDataset reading_of_files(const FolderTree& tree, const FilesBySplit& set, const char* format) {
  FoundDataset found;
  std::vector<std::string> names;
  for (const auto& [split, file] : set) {
    const std::string_view images = image_folder_of(tree, parent_of(file), split);
    set_split(found, split.empty() ? "train" : split,
              Value::map({{"annotations", path_value(tree.absolute(file))},
                          {"root", path_value(tree.absolute(images))}}));
    if (split.empty() || split == "train") found.annotations = tree.absolute(file);
    names.emplace_back(file);
  }
  found.description = concat("the ", format, names.size() == 1 ? " file " : " files ", join(names));
  return found;
}

FoundDataset reading_of_folder(const FolderTree& tree, const FileNames& files, const char* format) {
  const std::string_view folder = common_folder(files);
  FoundDataset found{.description = concat(files.size(), ' ', format, " files"),
                     .annotations = tree.absolute(folder)};
  found.train = Value::map({{"annotations", path_value(found.annotations)},
                            {"root", path_value(tree.absolute(nearest_with_images(tree, folder)))}});
  if (by_split_of_folder(files).contains("test"))
    found.test.emplace(found.train).set("split", Value::string("test"));
  return found;
}

/// Adds `found` for each task that some of its `files` serve.
void add_readings_of_files(const AnnotationFileSearch& search, const FolderTree& tree, FoundDataset found,
                           const FileNames& files, std::vector<FoundDataset>& readings) {
  AnnotationCensus census;
  read_some(tree, files, [&](std::string bytes) {
    if (search.count) return search.count(std::move(bytes), census, found);
    const AnnotationFile file = search.format.parse(std::move(bytes), {});
    census.add(file);
    if (!found.test && files.size() == 1 && has_test_images(file, files.front()))
      found.test.emplace(found.train).set("split", Value::string("test"));
  });
  census.add_readings(found, readings);
}

}  // namespace

std::vector<FoundDataset> AnnotationFileSearch::run(const FolderListing& given) const {
  const std::string& named = given.named_file;
  if (!named.empty() && !is_in_format(given.root / named, format)) return {};
  const std::optional<FolderListing> wider = listing_around_named_file(given);
  const FolderListing& listing = wider ? *wider : given;
  const FolderTree tree(listing.root, listing.files);
  FileNames files = files_that_start_like(listing, format.extensions, format.is_such);
  const auto is_preferred = [&](std::string_view file) {
    return last_part_of(file).find(format.preferred_name) != std::string_view::npos;
  };
  if (named.empty() && std::ranges::any_of(files, is_preferred))
    std::erase_if(files, std::not_fn(is_preferred));
  if (files.empty() && named.empty()) return {};

  std::vector<FoundDataset> readings;
  std::vector<FilesBySplit> sets = sets_of_files(files);
  const std::string passed_over = named.empty() ? passed_over_text(files_of_no_set(files, sets)) : "";
  if (!named.empty()) {
    std::erase_if(sets, [&](const FilesBySplit& set) {
      return (set.contains("") ? set.at("") : set.at("train")) != listing.named_file;
    });
    if (sets.empty()) sets = {{{"", listing.named_file}}};
  }
  if (sets.size() > 1 && reads_folders && are_parts_of_one_set(tree, files, format)) {
    add_readings_of_files(*this, tree, reading_of_folder(tree, files, format.name), files, readings);
    return readings;
  }
  for (const FilesBySplit& set : sets) {
    // The validation file is the quicker to read.
    FileNames counted_files;
    for (const char* split : {"val", "train", ""}) {
      if (set.contains(split)) counted_files.push_back(set.at(split));
    }
    FoundDataset found = reading_of_files(tree, set, format.name);
    found.description += passed_over;
    add_readings_of_files(*this, tree, std::move(found), counted_files, readings);
  }
  return readings;
}

}  // namespace dtengine
