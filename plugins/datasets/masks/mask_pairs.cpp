#include "plugins/datasets/masks/mask_pairs.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/repairs.h"
#include "dtengine/io/unicode.h"
#include "plugins/datasets/common/folder_roles.h"
#include "plugins/datasets/list/list_columns.h"
#include "plugins/datasets/masks/folder_pattern.h"
#include "plugins/datasets/masks/mask_list.h"

namespace dtengine {
namespace {

using FilesByName = std::multimap<std::string, fs::path>;

constexpr std::string_view kNameSeparators = "_-. ";

/// The files that may be images and masks, by the names that pair them.
struct PairCandidates {
  FilesByName images;
  FilesByName masks;
  bool share_a_folder = false;  ///< Then both have all the files.
};

struct NamedPair {
  std::string name;  ///< The image's name, without the `image_suffix`.
  fs::path image;
  fs::path mask;
};

/// A path in one case, and without its extension.
std::string pairing_name(fs::path path) {
  return case_folded(composed(path.replace_extension().native()));
}

FilesByName images_matching(const fs::path& pattern, DatasetInfo& info) {
  FilesByName files;
  for (const FolderPattern::Match& match : FolderPattern(pattern).matches()) {
    info.searched_folders.push_back(match.folder);
    for_each_file(match.folder, [&](const fs::path& file) {
      if (is_image_file(file))
        files.emplace(pairing_name(match.key / file.lexically_relative(match.folder)), file);
    });
  }
  if (files.empty()) throw InputError(display_path(pattern) + " has no images");
  return files;
}

PairCandidates pair_candidates(const MaskPairOptions& options, DatasetInfo& info) {
  PairCandidates files{.images = images_matching(options.images, info),
                       .masks = images_matching(options.masks, info)};
  const fs::path images = existing_spelling(options.images);
  const fs::path masks = existing_spelling(options.masks);
  std::error_code ignored;
  files.share_a_folder = images == masks || fs::equivalent(images, masks, ignored);
  if (files.share_a_folder) return files;
  // One of the two folders may be inside the other.
  if (lies_within(masks, images))
    std::erase_if(files.images, [&](const auto& image) { return lies_within(image.second, masks); });
  if (lies_within(images, masks))
    std::erase_if(files.masks, [&](const auto& mask) { return lies_within(mask.second, images); });
  if (files.images.empty() || files.masks.empty())
    throw InputError("one of 'images' and 'masks' has no files but those of the other; give each its folder");
  return files;
}

/// For one folder that has an images/ and a masks/ for each area. Those two names are left out.
PairCandidates sorted_by_folder(const FilesByName& all) {
  PairCandidates files;
  for (const auto& [name, file] : all) {
    fs::path folder;
    bool is_mask = false;
    for (const fs::path& part : fs::path(name).parent_path()) {
      const bool has_role = names_masks(part.native()) || names_images(part.native());
      is_mask = has_role ? names_masks(part.native()) : is_mask;
      if (!has_role) folder /= part;
    }
    (is_mask ? files.masks : files.images).emplace(folder / last_part_of(name), file);
  }
  return files;
}

/// For names such as image_1.jpg and mask_1.png. It removes the words that start all names, or end them.
FilesByName without_common_words(const FilesByName& files) {
  std::string_view start = last_part_of(files.begin()->first);
  std::string_view ending = start;
  start = start.substr(0, start.find_first_of("0123456789"));
  for (const auto& [path, file] : files) {
    const std::string_view name = last_part_of(path);
    while (!name.starts_with(start)) start.remove_suffix(1);
    while (!name.ends_with(ending)) ending.remove_prefix(1);
  }
  ending.remove_prefix(std::min(ending.find_first_of(kNameSeparators), ending.size()));
  FilesByName renamed;
  for (const auto& [path, file] : files) {
    const std::string_view name = last_part_of(path);
    if (name.size() <= start.size() + ending.size()) return files;
    renamed.emplace(
        joined_path(parent_of(path), name.substr(start.size(), name.size() - start.size() - ending.size())),
        file);
  }
  return renamed;
}

/// The one ending that pairs most images, as in a.jpg and a_mask.png.
std::string evident_suffix(const std::vector<std::string>& stems, const FilesByName& masks,
                           bool share_a_folder) {
  std::map<std::string, int64_t> votes;
  for (const std::string& stem : stems) {
    for (auto mask = masks.lower_bound(stem);
         mask != masks.end() && mask->first.starts_with(stem) && votes.size() < 1000; ++mask) {
      const std::string suffix = mask->first.substr(stem.size());
      if (suffix.empty() ? !share_a_folder || masks.count(stem) > 1
                         : kNameSeparators.find(suffix.front()) != std::string_view::npos)
        ++votes[suffix];
    }
  }
  if (votes.empty()) return "";
  const auto best = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  std::vector<std::string> tied;
  for (const auto& [suffix, count] : votes) {
    if (count == best->second) tied.push_back(suffix);
  }
  if (tied.size() == 1 || tied.front().empty()) return tied.front();
  // Cityscapes has several masks for an image, and its tools write these for training.
  const auto for_training = std::ranges::find_if(
      tied, [](const std::string& suffix) { return suffix.ends_with("_labeltrainids"); });
  if (for_training != tied.end()) return *for_training;
  throw InputError(
      concat("the masks' names could end in '", absl::StrJoin(tied, "' or '"), "'; set 'mask_suffix'"));
}

bool is_named_as_mask(const std::string& name, const fs::path& file, const std::string& suffix) {
  return suffix.empty() ? lower_case(file.extension().native()) == ".png" : name.ends_with(suffix);
}

fs::path only_mask(const FilesByName& masks, const std::string& name, const fs::path& image) {
  fs::path found;
  for (auto [mask, last] = masks.equal_range(name); mask != last; ++mask) {
    if (mask->second == image) continue;
    if (!found.empty())
      throw InputError(concat(display_path(found), " and ", display_path(mask->second),
                              " are masks of one image; remove one"));
    found = mask->second;
  }
  return found;
}

/// Whether the name ends as that of a second mask for one image does, as in a_mask_1.
bool is_numbered_mask(const std::string& name, const std::string& suffix) {
  const std::string_view start =
      std::string_view(name).substr(0, name.find_last_not_of("0123456789_-. ") + 1);
  return !suffix.empty() && !name.ends_with(suffix) && start.ends_with(suffix);
}

/// The images' names without the `image_suffix`.
std::vector<std::string> stems_of(const FilesByName& images, const MaskPairOptions& options,
                                  DatasetInfo& info) {
  const std::string ending = case_folded(options.image_suffix.value_or(""));
  if (std::ranges::none_of(images, [&](const auto& image) { return image.first.ends_with(ending); })) {
    info.unused_options["image_suffix"] =
        "it has no effect, since no image's name ends in it before its extension; correct or remove it";
  }
  std::vector<std::string> stems;
  stems.reserve(images.size());
  for (const auto& [stem, file] : images)
    stems.push_back(stem.substr(0, stem.size() - (stem.ends_with(ending) ? ending.size() : 0)));
  return stems;
}

void refuse_second_masks(const FilesByName& masks, const std::string& suffix) {
  for (const auto& [name, mask] : masks) {
    if (!is_numbered_mask(name, suffix)) continue;
    throw InputError(concat(display_path(mask),
                            " is named as a further mask of one image, and would be lost; join each image's "
                            "masks into one, or add 'mask_suffix: ",
                            suffix, "' to read only the first"));
  }
}

/// Gives each image, with its mask if it has one. It gives nothing if no image has one.
std::vector<NamedPair> pair_by_name(const PairCandidates& files, const MaskPairOptions& options,
                                    DatasetInfo& info) {
  const auto& [images, masks, share_a_folder] = files;
  const std::vector<std::string> stems = stems_of(images, options, info);
  const std::string suffix =
      options.mask_suffix ? case_folded(*options.mask_suffix) : evident_suffix(stems, masks, share_a_folder);
  if (!options.mask_suffix) refuse_second_masks(masks, suffix);

  std::vector<NamedPair> pairs;
  std::set<fs::path> paired;
  auto stem = stems.begin();
  for (const auto& [name, image] : images) {
    const std::string& own_stem = *stem++;
    if (share_a_folder && is_named_as_mask(name, image, suffix)) continue;
    const fs::path mask = only_mask(masks, own_stem + suffix, image);
    if (!mask.empty() && !paired.insert(mask).second)
      throw InputError(concat(display_path(mask), " fits two images, such as ", display_path(image),
                              "; remove or rename one"));
    pairs.push_back({.name = own_stem, .image = image, .mask = mask});
  }
  if (paired.empty()) return {};
  for (const auto& [name, mask] : masks) {
    const bool is_mask = share_a_folder ? is_named_as_mask(name, mask, suffix) : name.ends_with(suffix);
    if (is_mask && !paired.contains(mask))
      note_repair(info.repairs, "masks have no image, and are left out", display_path(mask));
  }
  return pairs;
}

std::vector<NamedPair> pairs_in_folders(const MaskPairOptions& options, DatasetInfo& info) {
  PairCandidates files = pair_candidates(options, info);
  std::vector<NamedPair> pairs = pair_by_name(files, options, info);
  if (pairs.empty() && files.share_a_folder) {
    if (PairCandidates sorted = sorted_by_folder(files.images);
        !sorted.images.empty() && !sorted.masks.empty()) {
      files = std::move(sorted);
      pairs = pair_by_name(files, options, info);
    }
  }
  if (pairs.empty() && !files.share_a_folder && !options.image_suffix) {
    pairs = pair_by_name({.images = without_common_words(files.images),
                          .masks = options.mask_suffix ? files.masks : without_common_words(files.masks)},
                         options, info);
  }
  if (!pairs.empty()) return pairs;
  const std::string image = display_path(files.images.begin()->second);
  if (files.share_a_folder) {
    throw InputError(concat("no image has a mask beside it, such as ", image,
                            "; set 'masks' to the masks' folder, or set 'image_suffix' and 'mask_suffix'"));
  }
  throw InputError(concat("no image has a mask: there are ", image, " and ",
                          display_path(files.masks.begin()->second),
                          "; give them the same names, or set 'image_suffix' and 'mask_suffix'"));
}

/// The pairs that a list of names chooses, in the order of the folder.
std::vector<NamedPair> chosen_pairs(const std::vector<NamedPair>& pairs, const std::vector<MaskListRow>& rows,
                                    const MaskPairOptions& options) {
  const fs::path root = FolderPattern(options.images).root();
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < pairs.size(); ++i) {
    places[pairing_name(pairs[i].image.lexically_relative(root))] = i;
    places.try_emplace(pairs[i].name, i);
  }
  std::set<size_t> chosen;
  for (const MaskListRow& row : rows) {
    std::string name =
        has_image_extension(row.image) ? pairing_name(row.image) : case_folded(composed(row.image));
    // The list may give the path from a folder further up.
    while (!places.contains(name) && name.find('/') != std::string::npos) name.erase(0, name.find('/') + 1);
    if (!places.contains(name) && &row == &rows.front() && !has_image_extension(row.image) &&
        is_path_title(row.image))
      continue;
    if (!places.contains(name)) {
      throw InputError(concat(display_path(options.list), ", line ", row.line, ": ",
                              display_path(options.images), " has no image '", row.image,
                              "'; correct or remove the line"));
    }
    chosen.insert(places[name]);
  }
  std::vector<NamedPair> kept;
  kept.reserve(chosen.size());
  for (const size_t place : chosen) kept.push_back(pairs[place]);
  return kept;
}

/// CamVid's lists start each relative path with a slash.
fs::path listed_file(const fs::path& folder, const fs::path& written) {
  if (written.empty() || (written.is_absolute() && file_exists(written))) return written;
  return existing_spelling((folder / written.relative_path()).lexically_normal());
}

std::vector<NamedPair> listed_pairs(const std::vector<MaskListRow>& rows, const MaskPairOptions& options,
                                    DatasetInfo& info) {
  const char* reason = "it has no effect, since the list names each image's mask; remove it";
  if (options.image_suffix) info.unused_options["image_suffix"] = reason;
  if (options.mask_suffix) info.unused_options["mask_suffix"] = reason;
  std::vector<NamedPair> pairs;
  for (const MaskListRow& row : rows) {
    const NamedPair& pair = pairs.emplace_back(NamedPair{.image = listed_file(options.images, row.image),
                                                         .mask = listed_file(options.masks, row.mask)});
    if (!pair.mask.empty() && !file_exists(pair.mask)) {
      throw InputError(concat(display_path(options.list), ", line ", row.line, ": there is no ",
                              display_path(pair.mask),
                              "; set 'masks' to the folder that the list's paths start in"));
    }
  }
  return pairs;
}

std::vector<NamedPair> all_pairs(const MaskPairOptions& options, const TextOptions& text_options,
                                 DatasetInfo& info) {
  if (options.list.empty()) return pairs_in_folders(options, info);
  std::string bytes = read_text(options.list);
  std::vector<MaskListRow> rows;
  try {
    rows = parse_mask_list(text_options.decode(std::move(bytes)));
  } catch (...) {
    rethrow_with_context(display_path(options.list));
  }
  const bool names_pairs =
      std::ranges::any_of(rows, [](const MaskListRow& row) { return !row.mask.empty(); });
  return names_pairs ? listed_pairs(rows, options, info)
                     : chosen_pairs(pairs_in_folders(options, info), rows, options);
}

}  // namespace

void MaskPairOptions::declare(Schema& schema) {
  schema
      .add("images", images,
           "the folder of the images, which may have subfolders; or a pattern of folders, such as "
           "areas/*/images")
      .required();
  schema
      .add("masks", masks,
           "the folder or the pattern of the masks, in which each mask has the relative path and the name of "
           "its image")
      .required();
  schema.add(
      "list", list,
      "a text file that chooses the images. Each line has an image's name, or the paths of an image and "
      "its mask within `images` and `masks`; by default, all images are used");
  schema.add("image_suffix", image_suffix,
             "the ending that image names have and mask names lack, such as _leftImg8bit");
  schema.add("mask_suffix", mask_suffix,
             "the ending that mask names have and image names lack, such as _mask; by default, it is "
             "detected from the files");
  schema
      .add("unannotated", unannotated,
           "whether an image without a mask is skipped, or counts as background, which is the first class; "
           "by default, such an image is an error")
      .one_of({"skip", "background"});
}

std::vector<MaskPair> pair_masks(const MaskPairOptions& options, const TextOptions& text_options,
                                 DatasetInfo& info) {
  const fs::path root = FolderPattern(options.images).root();
  std::vector<std::string> unannotated;
  std::vector<MaskPair> pairs;
  for (const auto& [name, image, mask] : all_pairs(options, text_options, info)) {
    if (mask.empty()) unannotated.push_back(display_path(image));
    if (!mask.empty() || options.unannotated == "background")
      pairs.push_back({lies_within(image, root) ? image.lexically_relative(root) : image, mask});
  }
  if (!unannotated.empty() && !options.unannotated)
    throw InputError(concat(unannotated.size(), " images have no mask, such as ", join(unannotated, 3),
                            "; add the masks, or set 'unannotated' to skip or background"));
  return pairs;
}

}  // namespace dtengine
