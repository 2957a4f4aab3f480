#include "plugins/datasets/yolo/yolo_description.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/class_matcher.h"
#include "dtengine/io/delimited_text.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/split_names.h"
#include "dtengine/io/yaml.h"
#include "plugins/datasets/common/export_search.h"
#include "plugins/datasets/common/json_values.h"
#include "plugins/datasets/yolo/yolo_label_files.h"

namespace dtengine {
namespace {

/// The lines that have the form "key `mark` value" and are not indented.
Value settings_in(std::string_view text, char mark, const Place& file = {}) {
  Value settings = Value::map();
  settings.place = file;
  for (Lines lines(text); lines.next();) {
    const std::string_view line = lines.text().substr(0, lines.text().find('#'));
    const size_t at = line.find(mark);
    if (at == std::string_view::npos || (mark == ':' && line.starts_with(' '))) continue;
    Value value = Value::string(std::string(trimmed(line.substr(at + 1))));
    value.place = {.source = file.source, .line = static_cast<int>(lines.number())};
    settings.set(std::string(trimmed(line.substr(0, at))), std::move(value));
  }
  return settings;
}

bool names_a_split(const Value& tree) {
  return std::ranges::any_of(tree.children,
                             [](const Value& child) { return usual_split(child.key).has_value(); });
}

std::string text_of_description(const fs::path& file, const TextOptions& options) {
  constexpr uint64_t kLargestFile = 16U << 20U;
  std::string bytes = read_text(file, kLargestFile);
  try {
    return options.decode(std::move(bytes));
  } catch (...) {
    rethrow_with_context(display_path(file));
  }
}

std::vector<std::string> relative_files_below(const fs::path& folder) {
  std::vector<std::string> files;
  for_each_file(folder, [&](const fs::path& file) { files.push_back(file.lexically_relative(folder)); });
  std::ranges::sort(files);
  return files;
}

using PlacesBySplit = std::map<std::string, std::set<std::string_view>>;

PlacesBySplit image_lists_by_split(const FolderTree& tree) {
  PlacesBySplit places;
  for (const std::string_view file : tree.files_in("")) {
    const std::optional<std::string> split = usual_split(stem_of(file));
    if (!split || extension_of(file) != ".txt") continue;
    const std::string start = tree.start_of(file, 1024);
    if (Lines lines(start); lines.next() && has_image_extension(trimmed(lines.text())))
      places[*split] = {file};
  }
  return places;
}

PlacesBySplit image_folders_by_split(const FolderTree& tree) {
  std::set<std::string_view> folders;
  for (const std::string& file : tree.files_below("")) {
    if (has_image_extension(file)) folders.insert(parent_of(file));
  }
  PlacesBySplit places;
  std::set<std::string_view> unnamed;
  for (const std::string_view own : folders) {
    std::string_view folder = own;
    while (!folder.empty() && !split_in_name(last_part_of(folder))) folder = parent_of(folder);
    if (const auto split = split_in_name(last_part_of(folder))) {
      places[*split].insert(folder);
    } else {
      unnamed.insert(own);
    }
  }
  // Beside a folder for validation or testing, the rest is for training, unless it has that folder within it.
  const auto holds_a_split = [&](std::string_view folder) {
    return std::ranges::any_of(places | std::views::values | std::views::join, [&](std::string_view place) {
      return folder.empty() || lies_within(place, folder);
    });
  };
  if (!places.empty() && !unnamed.empty() && std::ranges::none_of(unnamed, holds_a_split))
    places.try_emplace("train", std::move(unnamed));
  return places;
}

void add_evident_splits(YoloDescription& description, const FolderTree& tree) {
  PlacesBySplit places = image_lists_by_split(tree);
  if (!places.contains("train")) places = image_folders_by_split(tree);
  description.has_splits = places.contains("train");
  if (!description.has_splits) places = {{"train", {""}}, {"val", {""}}};
  for (const auto& [split, paths] : places) {
    Value& list = description.tree.set(split, Value::list());
    for (const std::string_view path : paths)
      list.children.emplace_back(path_value(tree.absolute(path))).place = description.tree.place;
  }
}

/// labelImg writes one beside the labels of each folder, and only ever adds to it.
fs::path class_file_of_split(const FolderTree& tree, const std::string& split, const TextOptions& options) {
  std::map<int, std::vector<fs::path>, std::greater<>> by_fit;
  for (const std::string& file : tree.files_below("")) {
    if (!is_yolo_class_file(last_part_of(file)) || file.ends_with(".json")) continue;
    const std::optional<std::string> own = split_in_path(parent_of(file));
    by_fit[own == split ? 3 : !own ? 2 : static_cast<int>(own == "train")].push_back(tree.absolute(file));
  }
  if (by_fit.empty()) return {};
  fs::path longest;
  std::vector<std::string> names;
  for (const fs::path& file : by_fit.begin()->second) {
    std::vector<std::string> own = read_class_list(file, options);
    const auto [rest, own_rest] = std::ranges::mismatch(names, own);
    if (rest != names.end() && own_rest != own.end()) {
      throw InputError(concat(display_path(longest), " and ", display_path(file),
                              " name other classes; set 'file' to the one that the labels are numbered by"));
    }
    if (own_rest != own.end()) std::tie(longest, names) = std::pair(file, std::move(own));
  }
  return longest;
}

/// Label Studio's notes.json has the classes' numbers. Those may have gaps, which its classes.txt closes.
void take_numbered_names(YoloDescription& description, const fs::path& notes, const TextOptions& options) {
  constexpr double kMaxNumber = 100'000;
  const std::string text = text_of_description(notes, options);
  std::map<size_t, std::string> names;
  try {
    simdjson::dom::parser parser;
    for (const JsonValue& category : items_of_json(parse_json_document(parser, text)["categories"])) {
      const double number = number_of_json(category["id"], "a category's 'id'");
      if (number < 0 || number > kMaxNumber) throw InputError(concat(number, " is no number of a class"));
      names[static_cast<size_t>(number)] = text_of_json(category["name"]);
    }
  } catch (...) {
    rethrow_with_context(display_path(notes));
  }
  if (names.empty() ||
      (description.tree.find("names") != nullptr && names.rbegin()->first + 1 == names.size()))
    return;
  Value& list = description.tree.set("names", Value::list());
  for (size_t number = 0; number <= names.rbegin()->first; ++number)
    list.children.push_back(Value::string(names.contains(number) ? names[number] : std::to_string(number)));
  description.file = notes;
}

/// `class_file` is empty unless the user names it.
YoloDescription describe_yolo_folder(const fs::path& folder, const fs::path& class_file,
                                     const std::string& split, const TextOptions& options) {
  YoloDescription description{
      .file = class_file.empty() ? folder : class_file, .folder = folder, .tree = Value::map()};
  description.tree.place = {.source = display_path(description.file)};
  const std::vector<std::string> files = relative_files_below(folder);
  const FolderTree tree(folder, files);
  add_evident_splits(description, tree);
  const bool names_notes = class_file.extension() == ".json";
  const fs::path names = class_file.empty() ? class_file_of_split(tree, split, options) : class_file;
  if (!names.empty() && !names_notes) description.tree.set("names", path_value(names));
  const fs::path notes =
      names_notes ? class_file : (names.empty() ? folder : names.parent_path()) / "notes.json";
  if (names_notes || file_exists(notes)) take_numbered_names(description, notes, options);
  return description;
}

YoloDescription describe_darknet_data(const fs::path& file, const TextOptions& options) {
  const Value settings = settings_in(text_of_description(file, options), '=', {.source = display_path(file)});
  YoloDescription description{.file = file, .folder = file.parent_path(), .tree = settings};
  // To Darknet, "eval" is a way of scoring.
  std::erase_if(description.tree.children, [](const Value& setting) { return setting.key == "eval"; });
  if (const Value* count = settings.find("classes"); count != nullptr && settings.find("names") == nullptr)
    description.tree.set("nc", *count);
  // Its paths start from the folder that Darknet runs in, which is often the one around cfg or data.
  const Value* train = settings.find("train");
  if (train != nullptr && fs::path(train->text).is_relative() &&
      !file_exists(description.folder / fs::path(portable_path(train->text)).filename()) &&
      file_exists(description.folder.parent_path() / portable_path(train->text)))
    description.folder = description.folder.parent_path();
  return description;
}

YoloDescription describe_data_yaml(const fs::path& file, const TextOptions& options) {
  Problems problems;
  YoloDescription description{.file = file,
                              .folder = file.parent_path(),
                              .tree = parse_yaml(text_of_description(file, options),
                                                 {.source = display_path(file), .line = 1}, problems),
                              .is_data_yaml = true};
  problems.throw_if_any();
  if (!description.tree.is_map())
    throw InputError(display_path(file) + " is not a map; give the data.yaml that has 'train' and 'names'");
  const auto names_no_images = [](const Value& child) {
    return child.key == "names" || child.key == "nc" || child.key == "path" || child.is_map();
  };
  if (std::ranges::all_of(description.tree.children, names_no_images)) {
    const std::vector<std::string> files = relative_files_below(description.folder);
    add_evident_splits(description, FolderTree(description.folder, files));
  }
  return description;
}

}  // namespace

bool starts_like_data_yaml(std::string_view start) {
  const Value settings = settings_in(start, ':');
  // The YAML of a model has 'nc' too.
  return (settings.find("names") != nullptr && (names_a_split(settings) || settings.children.size() <= 3)) ||
         (settings.find("nc") != nullptr && names_a_split(settings));
}

bool starts_like_darknet_data(std::string_view start) {
  const Value settings = settings_in(start, '=');
  return names_a_split(settings) &&
         (settings.find("names") != nullptr || settings.find("classes") != nullptr);
}

bool is_yolo_class_file(std::string_view name) {
  static const std::set<std::string> kNames = {"classes.txt", "class.txt", "class_names.txt",
                                               "labels.txt",  "names.txt", "notes.json"};
  return extension_of(name) == ".names" || extension_of(name) == ".labels" ||
         kNames.contains(lower_case(name));
}

YoloDescription describe_yolo_data(const fs::path& path, const std::string& split,
                                   const TextOptions& options) {
  const fs::path file = fs::absolute(path);
  if (is_folder(file)) {
    if (file_exists(file / "data.yaml")) return describe_data_yaml(file / "data.yaml", options);
    if (file_exists(file / "obj.data")) return describe_darknet_data(file / "obj.data", options);
    return describe_yolo_folder((file.lexically_normal() / "").parent_path(), {}, split, options);
  }
  const std::string extension = extension_of(file.native());
  if (extension == ".data") return describe_darknet_data(file, options);
  const bool is_class_file = is_yolo_class_file(file.filename().native()) ||
                             (extension == ".txt" && !starts_like_data_yaml(start_of_annotations(file)));
  if (!is_class_file) return describe_data_yaml(file, options);
  File::open_to_read(file);  // Its error gives the path and the reason.
  const fs::path normal = file.lexically_normal();
  return describe_yolo_folder(yolo_image_folder(normal.parent_path()), normal, split, options);
}

}  // namespace dtengine
