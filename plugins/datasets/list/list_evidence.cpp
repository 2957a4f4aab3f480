#include "plugins/datasets/list/list_evidence.h"

#include <absl/strings/str_split.h>

#include <set>

#include "dtengine/error.h"
#include "dtengine/io/class_matcher.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/split_names.h"
#include "plugins/datasets/box_list/box_columns.h"
#include "plugins/datasets/common/folder_roles.h"
#include "plugins/datasets/label_studio/label_studio_table.h"
#include "plugins/datasets/list/list_columns.h"
#include "plugins/datasets/list/list_separators.h"
#include "plugins/datasets/masks/mask_class_table.h"
#include "plugins/datasets/rle_list/rle_table.h"

namespace dtengine {
namespace {

constexpr size_t kSampledListBytes = size_t{64} << 10U;
constexpr size_t kExaminedListBytes = size_t{16} << 20U;
constexpr size_t kTriedPaths = 32;

/// Four or more numbers, which are not just a 0 or a 1 for each class: a box, or a run-length mask.
bool are_coordinates(const std::vector<std::string_view>& words) {
  int64_t numbers = 0;
  bool has_only_flags = true;
  for (const std::string_view word : words) {
    const std::optional<double> number = label_number(word);
    numbers += number ? 1 : 0;
    has_only_flags = has_only_flags && (!number || number == 0 || number == 1);
  }
  return numbers >= 4 && numbers + 1 >= std::ssize(words) && !has_only_flags;
}

/// Whether the row places something within its image, or pairs the image with a mask.
bool is_spatial_row(const std::vector<std::string>& fields, bool has_header) {
  std::vector<std::string_view> words;
  int images = 0;
  for (const std::string& field : fields) {
    constexpr size_t kLongestListOfLabels = 200;
    const bool has_runs =
        field.size() > kLongestListOfLabels && field.find_first_not_of("0123456789 ") == std::string::npos;
    if (has_runs || field.starts_with("[{") || field.starts_with("[[")) return true;
    if (!has_image_extension(field)) {
      for (const std::string_view word : absl::StrSplit(field, absl::ByAnyChar(", "), absl::SkipEmpty()))
        words.push_back(word);
    } else if (++images > 1 && (!has_header || names_masks(field))) {
      return true;
    }
  }
  return !has_header && are_coordinates(words);
}

bool is_other_kind_of_table(const ListSample& sample) {
  const auto is_other_title = [](const std::string& title) {
    const std::string word = plain_word(title);
    // A column that is called "annotation" may as well have labels.
    return (is_rle_title(title) && word != "annotation") || word == "predictionstring" || word == "caption";
  };
  const auto spatial = std::ranges::count_if(
      sample.rows, [&](const SampleRow& row) { return is_spatial_row(row.fields, !sample.header.empty()); });
  // Label Studio's table may have regions in only a few of its rows.
  const bool has_regions = std::ranges::any_of(sample.rows, [](const SampleRow& row) {
    return std::ranges::any_of(row.fields, has_label_studio_regions);
  });
  return has_regions || has_box_columns(sample.header) ||
         std::ranges::any_of(sample.header, is_other_title) || 2 * spatial > std::ssize(sample.rows);
}

/// Its numbers could be taken for the ids of images. Unlike a list, it has each name and each colour once,
/// and names no image file.
bool is_table_of_classes(std::string_view file, std::string_view text, const ListSample& sample) {
  if (!names_class_file(file) || sample.rows.front().names_image()) return false;
  try {
    const std::optional<ClassTable> table = parse_class_table(text);
    return table && std::set(table->colours.begin(), table->colours.end()).size() == table->colours.size();
  } catch (const InputError&) {
    // No list has this name, and the data set of the masks says what is wrong.
    return plain_word(stem_of(file)).find("classdict") != std::string::npos;
  }
}

/// The folder to search for the images: the nearest one above them that is named for a split or for images.
std::string search_root(std::string_view list, std::string_view common) {
  for (std::string_view folder = common; !folder.empty(); folder = parent_of(folder)) {
    if (split_in_name(last_part_of(folder)) || names_images(last_part_of(folder))) return std::string(folder);
  }
  return std::string(lies_within(common, parent_of(list)) ? parent_of(list) : "");
}

bool may_be_list(std::string_view file) {
  const std::string extension = extension_of(file);
  if (extension != ".csv" && extension != ".tsv" && extension != ".txt") return false;
  const std::string name = plain_word(stem_of(file));
  const auto is_in_name = [&](const char* word) { return name.find(word) != std::string::npos; };
  return file.find("ImageSets/") == std::string_view::npos &&
         std::ranges::none_of(
             std::array{"submission", "submit", "predict", "readme", "licen", "attribution", "credit"},
             is_in_name);
}

bool locate_images_in_any_column(const FolderTree& tree, const ListSample& sample, ImageIndex& images,
                                 ListEvidence& list) {
  for (size_t column = 0; column < sample.rows.front().fields.size(); ++column) {
    std::set<std::string> cells;
    for (const SampleRow& row : sample.rows) cells.insert(row.field(column));
    // A column of classes could name images too, if those are numbered.
    if (2 * cells.size() > sample.rows.size() &&
        locate_images(tree, {cells.begin(), cells.end()}, images, list))
      return true;
  }
  return false;
}

int count_class_like_columns(const ListSample& sample) {
  int count = 0;
  for (size_t column = 0; column < sample.header.size(); ++column)
    count += may_be_class_column(sample.rows, column) ? 1 : 0;
  return count;
}

/// In Roboflow's table, each column of 0 and 1 is a class, whatever its title.
std::vector<std::string> roboflow_classes(const ListSample& sample) {
  std::vector<std::string> classes;
  for (size_t column = 0; column < sample.header.size(); ++column) {
    const auto has_flag = [&](const SampleRow& row) {
      return row.field(column) == "0" || row.field(column) == "1";
    };
    if (!sample.header[column].empty() && std::ranges::all_of(sample.rows, has_flag))
      classes.push_back(sample.header[column]);
  }
  if (classes.size() < 2) classes.clear();
  return classes;
}

struct ListContent {
  ListFacts facts;
  std::vector<std::string> paths;
  std::set<std::string> labels;
  std::set<std::string> labelled_splits;
};

/// Returns nothing if the columns are not clear. A faulty row ends the content, and is the data set's to
/// report.
std::optional<ListContent> content_of_list(const std::string& text, const ListColumns& columns) {
  ListContent content;
  try {
    content.facts = list_facts(text, columns);
  } catch (const InputError&) {
    return std::nullopt;
  }
  try {
    parse_list(text, columns, [&](const ListRow& row) {
      content.paths.emplace_back(row.path);
      content.labels.emplace(row.label);
      if (row.split && !row.label.empty()) content.labelled_splits.emplace(*row.split);
    });
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): see above.
  }
  return content;
}

/// Returns false if nearly every row has a label of its own, as with names, checksums or authors.
bool take_labels(const ListContent& content, ListEvidence& list) {
  const ListFacts& facts = content.facts;
  list.has_clear_columns = true;
  list.has_plain_labels = facts.has_class_columns || !facts.has_header || is_label_title(facts.label_title) ||
                          is_likely_label_title(facts.label_title);
  list.has_only_one_class = content.labels.size() < 2;
  if (facts.has_class_columns) {
    list.has_class_columns = true;
    list.has_numbered_labels = !facts.has_header;
    list.has_one_label_each = std::ranges::all_of(
        content.labels, [](const std::string& flags) { return std::ranges::count(flags, '1') == 1; });
    return true;
  }
  std::vector<SeenLabel> seen;
  for (const std::string& label : content.labels) {
    if (!label.empty()) seen.push_back({.text = label});
  }
  list.label_separator = evident_separator(seen);
  list.has_one_label_each = !list.label_separator;
  std::set<std::string> classes;
  for (const SeenLabel& label : seen) {
    for (std::string& name : split_labels(label.text, list.label_separator.value_or("\n")))
      classes.insert(std::move(name));
  }
  list.has_numbered_labels =
      std::ranges::all_of(classes, [](const std::string& name) { return label_number(name).has_value(); });
  // A validation list may well have one image of each class.
  const bool is_scored = split_in_path(list.file).value_or("train") != "train";
  return is_scored || (content.paths.size() < 3 && !names_class_file(list.file)) ||
         5 * classes.size() <= 4 * content.paths.size();
}

bool has_labelled_split(const ListContent& content, const char* split) {
  return std::ranges::any_of(content.labelled_splits,
                             [&](const std::string& name) { return usual_split(name) == split; });
}

/// Whether each row has a group in that column, some groups have several rows, and there are enough groups to
/// hold some out.
bool has_groups_to_divide(const std::string& text, const std::string& title, const ListEvidence& list) try {
  constexpr size_t kMinGroups = 10;
  size_t rows = 0;
  std::set<std::string> groups;
  std::set<std::string> labels;
  parse_list(text, {.group = title, .allows_empty_labels = true}, [&](const ListRow& row) {
    ++rows;
    groups.emplace(row.group);
    labels.emplace(row.label);
  });
  return groups.size() < rows && groups.size() >= kMinGroups &&
         (!list.has_one_label_each || groups.size() >= 2 * labels.size());
} catch (const InputError&) {
  return false;
}

/// A patient may have several lesions or studies, so the wider group comes first.
std::optional<std::string> group_column_of(const std::string& text, const ListEvidence& list) {
  for (const char* usual : {"patient", "patientid", "subjectid", "lesionid", "studyid", "video", "videoid"}) {
    const auto title = std::ranges::find(list.header, usual, plain_word);
    if (title != list.header.end() && has_groups_to_divide(text, *title, list)) return *title;
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string_view> possible_lists(const FolderTree& tree) {
  constexpr int kDeepestList = 2;
  // More files than this are annotations of one image each.
  constexpr size_t kMaxListsInFolder = 24;
  std::vector<std::string_view> lists;
  for (const std::string_view folder : tree.folders(kDeepestList)) {
    std::vector<std::string_view> files = tree.files_in(folder);
    std::erase_if(files, std::not_fn(may_be_list));
    if (files.size() > kMaxListsInFolder)
      std::erase_if(files, [](std::string_view file) { return extension_of(file) == ".txt"; });
    if (files.size() <= kMaxListsInFolder) lists.insert(lists.end(), files.begin(), files.end());
  }
  return lists;
}

bool locate_images(const FolderTree& tree, const std::vector<std::string>& paths, ImageIndex& images,
                   ListEvidence& list) {
  size_t as_written = 0;
  size_t found = 0;
  std::optional<std::string_view> common;
  std::set<std::string_view> folders;
  const std::vector<std::string> tried = spread_sample(paths, kTriedPaths);
  for (const std::string& path : tried) {
    const bool is_there =
        has_image_extension(path) && file_exists(tree.absolute(parent_of(list.file)) / portable_path(path));
    const std::optional<ImageIndex::Match> match = images.find(list.file, path);
    as_written += is_there ? 1 : 0;
    found += is_there || match ? 1 : 0;
    if (!match) continue;
    if (const std::string_view name = last_part_of(parent_of(match->file));
        !split_in_name(name) && !names_images(name))
      folders.insert(name);
    if (!common) common = match->start;
    while (!lies_within(match->start, *common)) common = parent_of(*common);
  }
  if (found == 0 || 4 * found < tried.size()) return false;
  list.images_are_in_class_folders = folders.size() > 1;
  if (2 * as_written < found && common) list.root = search_root(list.file, *common);
  if (list.root == parent_of(list.file)) list.root.reset();
  return true;
}

std::optional<ListEvidence> examine_list(const FolderTree& tree, std::string_view file, ImageIndex& images) {
  ListSample sample;
  const std::string start = tree.start_of(file, kSampledListBytes);
  try {
    sample = sample_list(start);
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (sample.rows.empty() || is_table_of_classes(file, start, sample) || is_other_kind_of_table(sample))
    return std::nullopt;

  ListEvidence list{.file = std::string(file), .header = sample.header};
  if (last_part_of(file) == "_classes.csv") list.class_columns = roboflow_classes(sample);
  list.finds_images = locate_images_in_any_column(tree, sample, images, list);
  const std::string text = list.finds_images ? tree.start_of(file, kExaminedListBytes) : start;
  const std::optional<ListContent> content =
      content_of_list(text, {.classes = list.class_columns, .allows_empty_labels = true});
  if (!content) {
    // Several columns of 0 and 1 will be the classes, once the user has named them.
    list.has_one_label_each = count_class_like_columns(sample) < 2;
    return list;
  }
  if (!take_labels(*content, list)) return std::nullopt;
  list.has_test_rows = has_labelled_split(*content, "train") && has_labelled_split(*content, "test");
  list.group_column = group_column_of(text, list);
  if (!content->paths.empty()) {
    list.root.reset();
    list.finds_images = locate_images(tree, content->paths, images, list);
  }
  return list;
}

}  // namespace dtengine
