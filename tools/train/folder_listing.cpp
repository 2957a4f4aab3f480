#include "tools/train/folder_listing.h"

#include <algorithm>
#include <map>
#include <regex>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/text.h"

namespace dtengine {
namespace {

/// "12 images and 1 .txt file"
std::string census(const std::vector<std::string>& files) {
  std::map<std::string, int64_t> counts;
  for (const std::string& file : files) {
    const std::string ending = lower_case(fs::path(file).extension().string());
    ++counts[has_image_extension(file) ? "image" : (ending.empty() ? "other" : ending) + " file"];
  }
  std::vector<std::pair<std::string, int64_t>> kinds(counts.begin(), counts.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second; });
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [noun, count] : kinds) parts.push_back(counted(count, noun));
  return join(parts, 5);
}

bool is_archive(const std::string& file) {
  return std::ranges::any_of(
      std::array{".zip", ".tar.gz", ".tgz", ".7z", ".rar", ".tar.xz"},
      [name = lower_case(file)](const char* ending) { return name.ends_with(ending); });
}

bool is_brush_file_of_label_studio(const std::string& file) {
  static const std::regex kName(R"(task-\d+-annotation-\d+-by-.*\.(png|npy))");
  const std::string name = file.substr(file.rfind('/') + 1);
  return name.starts_with("task-") && std::regex_match(name, kName);
}

bool is_project_of_vott_1(const fs::path& file) try {
  static const std::regex kStart(R"(^[^{]{0,8}\{\s{0,99}"frames"\s?:\s{0,99}\{)");
  const std::vector<uint8_t> bytes = read_start(file, 4096);
  const std::string start(bytes.begin(), bytes.end());
  return std::regex_search(start, kStart) && start.find("\"x1\"") != std::string::npos;
} catch (const InputError&) {
  return false;
}

}  // namespace

fs::path whole_path(const fs::path& path) {
  // After a link, ".." does not lead where the text says.
  const bool climbs = std::ranges::count(path, fs::path("..")) > 0;
  const fs::path whole =
      climbs ? fs::weakly_canonical(fs::absolute(path)) : fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

FolderListing list_files(const fs::path& path) {
  if (!file_exists(path))
    throw InputError(concat("there is no file or folder ", display_path(path), "; give the data's folder"));
  const fs::path whole = whole_path(path);
  FolderListing listing{.root = whole};
  if (!is_folder(whole)) listing = {.root = whole.parent_path(), .named_file = whole.filename()};
  const size_t prefix = (listing.root / "").native().size();
  for_each_file(listing.root,
                [&](const fs::path& file) { listing.files.push_back(file.native().substr(prefix)); });
  std::ranges::sort(listing.files);
  return listing;
}

std::optional<FolderListing> only_subfolder(const FolderListing& listing) {
  const auto is_nested = [](const std::string& file) { return file.find('/') != std::string::npos; };
  const auto first = std::ranges::find_if(listing.files, is_nested);
  if (!listing.named_file.empty() || first == listing.files.end()) return std::nullopt;
  const std::string prefix = first->substr(0, first->find('/') + 1);
  FolderListing inner{.root = (listing.root / prefix).parent_path()};
  for (const std::string& file : listing.files) {
    if (file.starts_with(prefix)) {
      inner.files.push_back(file.substr(prefix.size()));
    } else if (is_nested(file) || has_image_extension(file)) {
      return std::nullopt;
    }
  }
  return inner;
}

std::optional<std::string> explain_unreadable_export(const FolderListing& listing) {
  constexpr int kMaxOpened = 16;
  int opened = 0;
  for (const std::string& file : listing.files) {
    if (is_brush_file_of_label_studio(file)) {
      return concat(display_path(listing.root / file),
                    " is from Label Studio's export of brush labels, whose files do not name their images; "
                    "export the project as JSON, and put that file beside the images");
    }
    if (file.ends_with(".json") && ++opened <= kMaxOpened && is_project_of_vott_1(listing.root / file)) {
      return concat(display_path(listing.root / file),
                    " is a project of VoTT 1, which is not read; export its tags from VoTT as Pascal VOC or "
                    "YOLO, and give that folder");
    }
  }
  return std::nullopt;
}

std::string explain_unknown_format(const FolderListing& listing) {
  constexpr const char* kFormats =
      "`dtengine list-plugins dataset` lists the formats, and a config can name any of them";
  const std::vector<std::string>& files = listing.files;
  const std::string place = display_path(listing.root / listing.named_file);
  if (is_archive(listing.named_file)) return place + " is an archive; unpack it, and give the folder";
  if (!listing.named_file.empty())
    return concat(place, " is not a list or an annotation file of a known format; give the data's folder. ",
                  kFormats);
  const std::string folder = display_path(listing.root);
  if (files.empty()) {
    return folder +
           " has no files; put the images into one folder for each class, or unpack a labelling tool's "
           "export "
           "there";
  }
  const std::string found = concat(folder, " holds ", census(files));
  const auto archive = std::ranges::find_if(files, is_archive);
  const bool has_images = std::ranges::any_of(files, has_image_extension);
  if (!has_images && archive != files.end()) return concat(found, "; unpack ", *archive, " first");
  if (!has_images)
    return concat(found, ", but no images; give the folder that holds both the images and their labels");
  return concat(found,
                std::ranges::all_of(files, has_image_extension) ? ", but no labels"
                                                                : ", but no labels in a known format",
                ". To classify the images, put them into one folder for each class. To detect or segment, "
                "label them in a tool such as CVAT, Label Studio or labelme, and give the folder that holds "
                "both the images and the export; `dtengine predict MODEL ",
                folder, " --labels DIR --format coco` drafts labels. ", kFormats);
}

}  // namespace dtengine
