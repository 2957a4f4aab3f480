#include "plugins/datasets/common/folder_tree.h"

#include <algorithm>
#include <sstream>

#include "dtengine/error.h"
#include "dtengine/io/encoding.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/split_names.h"
#include "dtengine/text.h"

namespace dtengine {

std::optional<std::string> split_in_name(std::string_view name) {
  std::string words = lower_case(name);
  std::ranges::replace_if(words, [](unsigned char letter) { return std::isalpha(letter) == 0; }, ' ');
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    for (const std::string_view ending : {"set", "data", "images", "labels", "masks", "annot", "list"}) {
      if (word.ends_with(ending)) word.resize(word.size() - ending.size());
    }
    if (std::optional<std::string> split = usual_split(word)) return split;
  }
  return std::nullopt;
}

std::optional<std::string> split_in_path(std::string_view path) {
  for (; !path.empty(); path = parent_of(path)) {
    if (std::optional<std::string> split = split_in_name(last_part_of(path))) return split;
  }
  return std::nullopt;
}

bool may_share_folder_with_other_splits(const fs::path& annotations, const fs::path& image_folder) {
  const std::optional<std::string> split = split_in_name(annotations.stem().native());
  return split && split != split_in_name(image_folder.filename().native());
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view last_part_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string_view stem_of(std::string_view path) {
  const std::string_view name = last_part_of(path);
  return name.substr(0, name.rfind('.'));
}

std::string extension_of(std::string_view path) {
  return lower_case(last_part_of(path).substr(stem_of(path).size()));
}

std::string joined_path(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder.empty() || name.empty() ? "" : "/").append(name);
}

bool FolderTree::has_file(std::string_view path) const {
  return std::ranges::binary_search(files_, path, std::less());
}

std::span<const std::string> FolderTree::files_below(std::string_view folder) const {
  if (folder.empty()) return files_;
  const std::string prefix = std::string(folder) + '/';
  const auto first = std::ranges::lower_bound(files_, prefix);
  return {first, std::partition_point(first, files_.end(),
                                      [&](const std::string& file) { return file.starts_with(prefix); })};
}

std::vector<std::string_view> FolderTree::entries(std::string_view folder, bool wants_folders) const {
  std::vector<std::string_view> found;
  for (std::span<const std::string> rest = files_below(folder); !rest.empty();) {
    const std::string_view file = rest.front();
    const size_t slash = file.find('/', folder.size() + 1);
    const bool is_in_subfolder = slash != std::string_view::npos;
    if (is_in_subfolder == wants_folders) found.push_back(file.substr(0, slash));
    rest = rest.subspan(is_in_subfolder ? files_below(file.substr(0, slash)).size() : 1);
  }
  return found;
}

std::vector<std::string_view> FolderTree::files_in(std::string_view folder) const {
  return entries(folder, /*wants_folders=*/false);
}

std::vector<std::string_view> FolderTree::subfolders(std::string_view folder) const {
  return entries(folder, /*wants_folders=*/true);
}

std::vector<std::string_view> FolderTree::images_in(std::string_view folder) const {
  std::vector<std::string_view> images = files_in(folder);
  std::erase_if(images, [](std::string_view file) { return !has_image_extension(file); });
  return images;
}

bool FolderTree::has_image_below(std::string_view folder) const {
  return std::ranges::any_of(files_below(folder), has_image_extension);
}

std::vector<std::string_view> FolderTree::folders(int depth) const {
  std::vector<std::string_view> found = {""};
  for (size_t next = 0; depth > 0; --depth) {
    for (const size_t end = found.size(); next < end; ++next)
      std::ranges::copy(subfolders(found[next]), std::back_inserter(found));
  }
  return found;
}

std::string FolderTree::start_of(std::string_view file, size_t bytes) const {
  std::string text;
  try {
    // An even count cuts no unit of UTF-16.
    const std::vector<uint8_t> start = read_start(absolute(file), bytes + (bytes % 2));
    text.assign(start.begin(), start.end());
    const bool is_cut = start.size() >= bytes;
    const bool is_wide = text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
    const auto drop_last_line = [&] { text.resize(std::min(text.find_last_of("\r\n"), text.size())); };
    if (is_cut && !is_wide) drop_last_line();
    text = decode_text(text);
    if (is_cut && is_wide) drop_last_line();
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the reader reports what is wrong.
  }
  return text;
}

}  // namespace dtengine
