// Looking through the listing of a folder, for the data sets that detect their own format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dtengine/io/files.h"

namespace dtengine {

/// Returns "train", "val" or "test" if a word of a file's or a folder's name is a usual name of that split,
/// as in "seg_train", "Training Set", "val2017" or "train_list.txt".
std::optional<std::string> split_in_name(std::string_view name);
/// The same for the last part of `path` that names a split.
std::optional<std::string> split_in_path(std::string_view path);

/// Whether other splits' images may lie among those of a file such as train.csv. They do not in a folder that
/// is named for the file's split.
bool may_share_folder_with_other_splits(const fs::path& annotations, const fs::path& image_folder);

/// These take a path apart without allocating. The root, and the folder of a file in it, is "".
std::string_view parent_of(std::string_view path);
std::string_view last_part_of(std::string_view path);
std::string_view stem_of(std::string_view path);
/// In lower case, with its dot.
std::string extension_of(std::string_view path);
std::string joined_path(std::string_view folder, std::string_view name);

/// Up to `count` of the items, evenly spread over them.
template <class Items>
std::vector<typename Items::value_type> spread_sample(const Items& items, size_t count) {
  std::vector<typename Items::value_type> sample;
  count = std::min(count, items.size());
  sample.reserve(count);
  for (size_t i = 0; i < count; ++i) sample.push_back(items[i * items.size() / count]);
  return sample;
}

/// A view of a `FolderListing`. Every path is relative to the root, and points into the listing. A query
/// takes time for its results, and little for the files that it passes over.
class FolderTree {
 public:
  /// `files` is sorted, and must outlive this.
  FolderTree(fs::path root, std::span<const std::string> files) : root_(std::move(root)), files_(files) {}

  fs::path absolute(std::string_view path) const { return path.empty() ? root_ : root_ / path; }
  bool has_file(std::string_view path) const;
  /// The files in `folder` and in all its subfolders.
  std::span<const std::string> files_below(std::string_view folder) const;
  std::vector<std::string_view> files_in(std::string_view folder) const;
  /// The files in `folder` that have an image's extension.
  std::vector<std::string_view> images_in(std::string_view folder) const;
  bool has_image_below(std::string_view folder) const;
  std::vector<std::string_view> subfolders(std::string_view folder) const;
  /// The root and the folders that lie at most `depth` below it, the shallower ones first.
  std::vector<std::string_view> folders(int depth) const;
  /// The first `bytes` of a text file as UTF-8, in whole lines if the file is longer. Bytes in an unknown
  /// encoding stay as they are. The result is empty if the file cannot be read.
  std::string start_of(std::string_view file, size_t bytes) const;

 private:
  /// Gives the files or the folders that lie directly in `folder`.
  std::vector<std::string_view> entries(std::string_view folder, bool wants_folders) const;

  fs::path root_;
  std::span<const std::string> files_;
};

}  // namespace dtengine
