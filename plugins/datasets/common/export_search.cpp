#include "plugins/datasets/common/export_search.h"

#include <algorithm>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/unicode.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

/// Whether the folder has pictures that are no photos, such as masks or drawn boxes.
bool is_folder_of_renderings(std::string_view folder) {
  for (; !folder.empty(); folder = parent_of(folder)) {
    const std::string word = plain_word(last_part_of(folder));
    if (word == "masks" || word == "segmentationclass" || word == "segmentationobject" ||
        word.starts_with("visuali"))
      return true;
  }
  return false;
}

}  // namespace

std::string start_of_annotations(const fs::path& file) try {
  constexpr size_t kBytes = 1U << 16U;
  const std::vector<uint8_t> bytes = read_start(file, kBytes);
  std::string text(bytes.begin(), bytes.end());
  std::erase(text, '\0');  // That makes ASCII of UTF-16.
  const size_t after_mark = text.find_first_not_of("\xEF\xBB\xBF\xFF\xFE \t\r\n");
  return text.erase(0, after_mark);
} catch (const InputError&) {
  return "";
}

bool has_json_keys(std::string_view text, std::initializer_list<const char*> keys) {
  return std::ranges::all_of(keys, [&](const char* key) {
    const std::string quoted = '"' + std::string(key) + '"';
    for (size_t at = 0; (at = text.find(quoted, at)) != std::string_view::npos;) {
      at = text.find_first_not_of(" \t\r\n", at + quoted.size());
      if (at != std::string_view::npos && text[at] == ':') return true;
    }
    return false;
  });
}

std::string first_xml_element(std::string_view start) {
  for (size_t at = 0; (at = start.find('<', at)) != std::string_view::npos;) {
    const std::string_view rest = start.substr(++at);
    if (!rest.starts_with('?') && !rest.starts_with('!'))
      return lower_case(rest.substr(0, rest.find_first_of(" \t\r\n/>")));
  }
  return "";
}

bool is_in_format(const fs::path& file, const AnnotationFormat& format) {
  return std::ranges::count(format.extensions, extension_of(file.native())) > 0 &&
         format.is_such(start_of_annotations(file));
}

std::vector<std::string_view> files_that_start_like(const FolderListing& listing,
                                                    const std::vector<std::string>& extensions,
                                                    const std::function<bool(std::string_view)>& is_such) {
  constexpr size_t kMaxTriedOneByOne = 512;
  constexpr size_t kFewInAFolder = 16;
  constexpr size_t kSampleSize = 32;
  std::map<std::string_view, std::vector<std::string_view>> by_folder;
  size_t count = 0;
  for (const std::string& file : listing.files) {
    if (std::ranges::count(extensions, extension_of(file)) == 0) continue;
    by_folder[parent_of(file)].emplace_back(file);
    ++count;
  }
  const auto passes = [&](std::string_view file) {
    return is_such(start_of_annotations(listing.root / file));
  };
  std::vector<std::string_view> found;
  std::vector<std::string_view> many;
  size_t tried = 0;
  for (const auto& [folder, files] : by_folder) {
    if (count <= kMaxTriedOneByOne || (files.size() <= kFewInAFolder && tried < kMaxTriedOneByOne)) {
      std::ranges::copy_if(files, std::back_inserter(found), passes);
      tried += files.size();
    } else {
      many.insert(many.end(), files.begin(), files.end());
    }
  }
  const std::vector<std::string_view> sample = spread_sample(many, kSampleSize);
  if (4 * std::ranges::count_if(sample, passes) > std::ssize(sample))
    found.insert(found.end(), many.begin(), many.end());
  std::ranges::sort(found);
  return found;
}

std::string_view common_folder(std::span<const std::string_view> files) {
  std::string_view folder = files.empty() ? "" : parent_of(files.front());
  for (const std::string_view file : files) {
    while (!folder.empty() && !(file.starts_with(folder) && file.substr(folder.size()).starts_with('/')))
      folder = parent_of(folder);
  }
  return folder;
}

std::string_view nearest_with_images(const FolderTree& tree, std::string_view folder) {
  while (!folder.empty() && !tree.has_image_below(folder)) folder = parent_of(folder);
  return folder;
}

std::string_view image_folder_of(const FolderTree& tree, std::string_view folder, const std::string& split) {
  folder = nearest_with_images(tree, folder);
  // One image stands for each folder.
  std::map<std::string_view, std::string_view> by_folder;
  for (const std::string& file : tree.files_below(folder)) {
    if (has_image_extension(file)) by_folder.try_emplace(parent_of(file), file);
  }
  std::vector<std::string_view> of_split;
  std::vector<std::string_view> others;
  for (const auto& [place, image] : by_folder) {
    const std::string_view inner =
        place.substr(std::min(folder.size() + (folder.empty() ? 0 : 1), place.size()));
    if (is_folder_of_renderings(inner)) continue;
    const std::optional<std::string> own = split_in_path(inner);
    if (own == split) of_split.push_back(image);
    // A validation file often picks from the training images, and the test images have no annotations.
    if (own != "test" || split != "val") others.push_back(image);
  }
  return !of_split.empty() ? common_folder(of_split) : others.empty() ? folder : common_folder(others);
}

std::map<std::string, std::vector<std::string_view>> by_split_of_folder(
    std::span<const std::string_view> files) {
  std::map<std::string, std::vector<std::string_view>> groups;
  std::pair<std::string_view, std::string> latest = {"", "train"};  // Neighbours share their folder.
  for (const std::string_view file : files) {
    if (parent_of(file) != latest.first)
      latest = {parent_of(file), split_in_path(parent_of(file)).value_or("train")};
    groups[latest.second].push_back(file);
  }
  if (!groups.contains("train")) groups = {{"train", {files.begin(), files.end()}}};
  return groups;
}

std::string passed_over_text(const std::vector<std::string>& paths) {
  return paths.empty() ? "" : concat(" (no split reads ", join(paths, 4), ')');
}

Value path_value(const fs::path& path) {
  return Value::string(path);
}

void set_split(FoundDataset& found, const std::string& split, Value options) {
  (split == "train" ? found.train
   : split == "val" ? found.val.emplace()
                    : found.test.emplace()) = std::move(options);
}

void set_in_all_splits(FoundDataset& found, const std::string& option, const std::string& text) {
  found.train.set(option, Value::string(text));
  if (found.val) found.val->set(option, Value::string(text));
  if (found.test) found.test->set(option, Value::string(text));
}

void read_some(const FolderTree& tree, std::span<const std::string_view> files,
               const std::function<void(std::string bytes)>& read) {
  constexpr size_t kMaxFiles = 200;
  constexpr size_t kEnoughBytes = 8U << 20U;
  size_t bytes_read = 0;
  for (const std::string_view file : spread_sample(files, kMaxFiles)) {
    try {
      std::string bytes = read_text(tree.absolute(file));
      bytes_read += bytes.size();
      read(std::move(bytes));
    } catch (const InputError&) {
      continue;
    }
    if (bytes_read > kEnoughBytes) return;
  }
}

}  // namespace dtengine
