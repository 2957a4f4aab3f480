#include "plugins/datasets/common/folder_roles.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "dtengine/io/unicode.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

using Words = std::initializer_list<std::string_view>;

/// In lower case. A word ends at anything but a letter, and before a capital that follows a small letter.
std::vector<std::string> words_in_name(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = 0;
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) {
      if (std::isalpha(previous) == 0 || (std::islower(previous) != 0 && std::isupper(letter) != 0))
        words.emplace_back();
      words.back() += static_cast<char>(std::tolower(letter));
    }
    previous = letter;
  }
  return words;
}

bool has_word(std::string_view name, Words whole_words, Words endings = {}) {
  return std::ranges::any_of(words_in_name(name), [&](const std::string& word) {
    return std::ranges::count(whole_words, word) > 0 ||
           std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
  });
}

bool has_image_word(std::string_view name) {
  return has_word(name, {"image", "img", "input", "inputs", "original", "originals", "rgb", "frames"},
                  {"images", "imgs"});
}

}  // namespace

bool names_masks(std::string_view name) {
  if (has_word(name, {"ann", "anns", "annotation", "annotations", "gt", "gts", "trimap", "trimaps"},
               {"mask", "masks", "annot", "label", "labels", "truth"}))
    return true;
  // These words may as well describe the whole data set, as in "segmentation_images".
  return has_word(name, {"seg", "segs", "segmentation", "segmentations", "semantic", "target", "targets"}) &&
         !has_image_word(name);
}

bool names_images(std::string_view name) {
  return has_image_word(name) && !names_masks(name);
}

bool names_class_file(std::string_view name) {
  const std::string extension = extension_of(name);
  const std::string stem = plain_word(stem_of(name));
  const auto is_among = [](const std::string& word, Words words) {
    return std::ranges::count(words, word) > 0;
  };
  if (!is_among(extension, {".txt", ".csv", ".tsv", ".json", ".names"})) return false;
  return is_among(stem,
                  {"classes", "classnames", "classlist", "classmap", "labels", "label", "labelnames",
                   "labellist", "labelmap", "labelcolors", "labelcolours", "synsets", "codes", "id2label"}) ||
         stem.find("classdict") != std::string::npos ||
         (extension == ".json" && stem.starts_with("label") && stem.ends_with("map"));
}

std::string without_split_words(std::string_view path) {
  std::string rest;
  for (size_t start = 0, end = 0; start < path.size(); start = end) {
    end = start + 1;
    while (end < path.size() && std::isalpha(static_cast<unsigned char>(path[start])) != 0 &&
           std::isalpha(static_cast<unsigned char>(path[end])) != 0)
      ++end;
    if (const std::string_view word = path.substr(start, end - start); !split_in_name(word)) rest += word;
  }
  return lower_case(rest);
}

std::vector<std::string_view> image_subfolders(const FolderTree& tree, std::string_view folder) {
  std::vector<std::string_view> folders = tree.subfolders(folder);
  std::erase_if(folders, [&](std::string_view inner) { return !tree.has_image_below(inner); });
  return folders;
}

Value path_option(const FolderTree& tree, std::string_view path) {
  return path_value(tree.absolute(path));
}

std::string folder_text(std::string_view folder) {
  return folder.empty() ? "the folder" : concat(folder, '/');
}

std::vector<FoundDataset> readings_by_split(const FolderListing& listing, const std::vector<SplitFile>& files,
                                            const std::string& kind) {
  std::multimap<std::string, const SplitFile*> by_name;
  for (const SplitFile& file : files) by_name.emplace(without_split_words(file.path), &file);
  std::map<int, std::vector<FoundDataset>> by_certainty;
  for (const SplitFile& file : files) {
    const std::optional<std::string> split = split_in_path(file.path);
    const bool is_training = split.value_or("train") == "train";
    if (listing.named_file.empty() ? !is_training : listing.named_file != file.path) continue;
    FoundDataset found{.description = kind + file.path,
                       .task = "classification",
                       .train = file.options,
                       .annotations = listing.root / file.path};
    for (auto [other, last] = by_name.equal_range(without_split_words(file.path));
         is_training && other != last; ++other) {
      const std::string other_split = split_in_path(other->second->path).value_or("train");
      if (other_split != "train") set_split(found, other_split, other->second->options);
    }
    const int certainty = (split ? 1 : 0) + (found.val || found.test ? 1 : 0);
    by_certainty[certainty].push_back(std::move(found));
  }
  if (by_certainty.empty()) return {};
  std::vector<FoundDataset> readings = std::move(by_certainty.extract(by_certainty.rbegin()->first).mapped());
  std::vector<std::string> others;
  for (const FoundDataset& other : by_certainty | std::views::values | std::views::join)
    others.push_back(other.annotations.lexically_relative(listing.root));
  for (FoundDataset& found : readings) found.description += passed_over_text(others);
  return readings;
}

}  // namespace dtengine
