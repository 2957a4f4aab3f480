#include <algorithm>
#include <charconv>

#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/class_list.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelled_files.h"
#include "engine/datasets/list_file.h"
#include "engine/datasets/repairs.h"
#include "engine/images/file_kinds.h"
#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

/// Larger numbers are codes, not positions.
constexpr int64_t kLargestLabel = 99'999;

/// Spreadsheets write 3 as "3.0" or "3,00".
std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest = text.substr(end - text.data());
  const bool is_whole = rest.empty() || ((rest.front() == '.' || rest.front() == ',') &&
                                         rest.find_first_not_of('0', 1) == std::string_view::npos);
  return error == std::errc() && is_whole ? std::optional(number) : std::nullopt;
}

class ImageList : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions {
    fs::path file;
    fs::path root;
    fs::path classes;
    ListColumns columns;
    std::string suffix;

    void declare(Schema& schema) {
      schema.add("file", file, "a line for each image with its path and its label, or ZCls's JSON")
          .required();
      schema.add("root", root, "where the paths start; by default, the list's folder");
      schema.add("classes", classes,
                 "a file with a class's name on each line, in the order of their numbers");
      schema.add("path_column", columns.path,
                 "its title, or its number from 1; by default, it is worked out");
      schema.add("label_column", columns.label, "the same for the labels");
      schema.add("suffix", suffix, "added to each path, such as .jpg");
      LabelledFilesOptions::declare(schema);
    }
  };

  explicit ImageList(const Options& options) {
    const fs::path root = options.root.empty() ? options.file.parent_path() : options.root;
    std::string bytes = read_text(options.file);
    try {
      const ListFacts facts = parse_list(std::move(bytes), options.columns,
                                         [&](const ListRow& row) { add_row(row, root, options.suffix); });
      if (count() == 0) throw InputError("it lists no images");
      for (const std::string& line : facts.skipped_lines)
        note_repair(repairs, "lines above the first image are taken as titles",
                    concat(display_path(options.file), ", ", line));

      const fs::path beside = options.file.parent_path() / "cls.csv";
      const fs::path classes =
          options.classes.empty() && facts.is_from_zcls && file_exists(beside) ? beside : options.classes;
      order_classes(root, classes.empty() ? facts.class_names : read_class_list(classes), options);
    } catch (...) {
      rethrow_with_context(display_path(options.file));
    }
  }

 private:
  void add_row(const ListRow& row, const fs::path& root, const std::string& suffix) {
    const std::string path = portable_path(row.path) + suffix;
    // Among names with an extension, one without is more likely a total or a note than an image.
    const bool has_extension = has_image_extension(path);
    if (!has_extension && has_seen_extension_ && !file_exists(existing_spelling(root / path))) {
      throw InputError(concat(row.line > 0 ? concat("line ", row.line, ": ") : "", "there is no image '",
                              row.path, "'; correct or remove it"));
    }
    has_seen_extension_ = has_seen_extension_ || has_extension;
    if (add(path, row.label) == std::ssize(first_lines_)) first_lines_.push_back(row.line);
  }

  /// `given` is the order that the user chose, if any.
  void order_classes(const fs::path& root, std::vector<std::string> given, const Options& options) {
    const std::vector<std::string>& seen = classes_seen();
    std::vector<std::optional<int64_t>> numbers(seen.size());
    std::ranges::transform(seen, numbers.begin(), whole_number);
    const bool are_positions =
        std::ranges::all_of(numbers, [](auto number) { return number && number <= kLargestLabel; });
    if (given.empty() && !are_positions) return finish(root, options);
    if (given.empty())
      given = numbered_classes(std::max<int64_t>(std::ranges::max(numbers).value_or(0) + 1, 0));

    const ClassMatcher matcher(given);
    const bool are_names =
        std::ranges::all_of(seen, [&](const auto& name) { return matcher.find(name).has_value(); });
    std::vector<int32_t> labels;
    for (size_t i = 0; i < seen.size(); ++i) {
      const int64_t label =
          (are_positions && !are_names ? numbers[i] : matcher.find(seen[i])).value_or(kNoLabel);
      if (label < 0 || label >= std::ssize(given)) {
        throw InputError(concat("line ", first_lines_[i], ": the label '", seen[i], "' is none of the ",
                                given.size(), " classes; ",
                                are_positions ? "numbers count from 0" : suggest(seen[i], given)));
      }
      labels.push_back(static_cast<int32_t>(label));
    }
    finish(root, std::move(given), labels, options);
  }

  bool has_seen_extension_ = false;
  std::vector<int64_t> first_lines_;  ///< Of each class seen.
};

}  // namespace

void register_image_list(Registry& registry) {
  registry.add<ImageList>("image_list", "A CSV, text or JSON file that lists images with their labels");
}

}  // namespace dtengine
