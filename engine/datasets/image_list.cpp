#include <algorithm>
#include <map>

#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/file_finder.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelled_files.h"
#include "engine/datasets/list_file.h"
#include "engine/datasets/list_labels.h"
#include "engine/datasets/repairs.h"
#include "engine/datasets/split_names.h"
#include "engine/images/file_kinds.h"

namespace dtengine {
namespace {

class ImageList : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions {
    fs::path file;
    fs::path root;
    ListColumns columns;
    std::optional<int> first_label;
    std::string suffix;

    void declare(Schema& schema) {
      schema.add("file", file, "a line for each image with its path and its label, or ZCls's JSON")
          .required();
      schema.add("root", root, "where the images are; by default, the list's folder");
      schema.add("path_column", columns.path,
                 "its title, or its number from 1; by default, it is worked out");
      schema.add("label_column", columns.label, "the same for the labels");
      schema.add("split_column", columns.split, "the same for a column that says which split a row is in");
      schema
          .add("first_label", first_label,
               "the number of the first class; by default, as the training labels show")
          .one_of({0, 1});
      schema.add("suffix", suffix, "added to each path, such as .jpg; by default, the files show it");
      LabelledFilesOptions::declare(schema);
    }
  };

  ImageList(const Options& options, const Context& context)
      : LabelledFiles(options.root.empty() ? options.file.parent_path() : options.root, options) {
    std::string bytes = read_text(options.file);
    try {
      const ListFacts facts = read_rows(std::move(bytes), options);
      const bool is_divided = take_listed_split(options, context);
      find_images(facts, options);
      take_classes(facts, options, context);
      refuse_repeated_images();
      if (const auto part = is_divided ? std::nullopt : options.part_to_take(context)) divide(*part, options);
      rows_ = {};
    } catch (...) {
      rethrow_with_context(display_path(options.file));
    }
  }

 private:
  struct Row {
    uint32_t line;
    uint32_t split;
  };

  ListFacts read_rows(std::string bytes, const Options& options) {
    if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0"))
      throw InputError("it is a spreadsheet or an archive; save it as CSV");
    if (bytes.starts_with("\x1F\x8B")) throw InputError("it is compressed; unpack it");
    ListFacts facts = parse_list(options.decode(std::move(bytes)), options.columns, [&](const ListRow& row) {
      const std::string path = portable_path(row.path);
      add(path.ends_with(options.suffix) ? path : path + options.suffix, row.label);
      const uint32_t split = row.split ? splits_.emplace(*row.split, splits_.size()).first->second : 0;
      rows_.push_back({.line = static_cast<uint32_t>(row.line), .split = split});
    });
    if (count() == 0) throw InputError("it lists no images");
    return facts;
  }

  void keep_rows(const std::function<bool(int64_t)>& is_kept) {
    std::vector<Row> kept;
    for (int64_t index = 0; index < count(); ++index) {
      if (is_kept(index)) kept.push_back(rows_[index]);
    }
    keep_if(is_kept);
    rows_ = std::move(kept);
  }

  /// False if the rows that are left may still be divided.
  bool take_listed_split(const Options& options, const Context& context) {
    if (splits_.size() < 2 || options.split == "all") return false;
    std::vector<std::string> names(splits_.size());
    for (const auto& [name, number] : splits_) names[number] = usual_split(name).value_or(name);
    const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
    std::string wanted = options.split.value_or(context.is_validation ? "val" : "train");
    wanted = usual_split(wanted).value_or(wanted);
    const bool divides_training =
        !has("val") && has("train") && options.val_share && (wanted == "val" || wanted == "train");
    if (divides_training) wanted = "train";
    if (!options.split && wanted == "val" && !has("val")) wanted = "test";
    if (!has(wanted.c_str()))
      throw InputError(concat("its column of splits has no '", wanted, "'; set 'split' to one of ",
                              join(names), ", or to all"));
    for (const Row& row : splits_.contains("") ? rows_ : std::vector<Row>()) {
      if (row.split == splits_.at(""))
        throw InputError(concat("line ", row.line, " has no split; fill it in, or remove the line"));
    }
    keep_rows([&](int64_t index) { return names[rows_[index].split] == wanted; });
    return !divides_training;
  }

  void find_images(const ListFacts& facts, const Options& options) {
    FileFinder finder(root(), count(), [&](int64_t index) { return relative_path(index); });
    for (const auto& [line, text] : facts.titles) {
      if (!text.empty() && finder.find(portable_path(text) + options.suffix))
        throw InputError(
            concat("line ", line, ", '", text, "', has no label; fill it in, or remove the line"));
      note_repair(described.repairs, "lines above the first image are taken as titles",
                  concat(display_path(options.file), ", line ", line));
    }
    if (!facts.has_header && starts_with_header(finder, options)) {
      note_repair(described.repairs, "lines above the first image are taken as titles",
                  concat(display_path(options.file), ", line ", rows_[0].line));
      keep_rows([](int64_t index) { return index > 0; });
    }
    const bool have_extensions = has_image_extension(relative_path(0));
    for (int64_t index = 0; index < count(); ++index) {
      const std::string written = relative_path(index);
      // Among names with an extension, one without is more likely a total or a note than an image.
      const bool is_odd = have_extensions && !has_image_extension(written);
      if (!finder.is_needed() && !is_odd) continue;
      try {
        const std::optional<std::string> found = finder.find(written);
        if (!found && is_odd) throw InputError("there is no image '" + written + "'; correct or remove it");
        if (found && found != written) set_path(index, *found);
      } catch (...) {
        rethrow_with_context(concat("line ", rows_[index].line));
      }
    }
  }

  /// In words that are not known: its label is no other row's, and unlike the next row it names no image.
  bool starts_with_header(FileFinder& finder, const Options& options) const {
    const std::string path = relative_path(0);
    if (count() < 2 || has_image_extension(path.substr(0, path.size() - options.suffix.size()))) return false;
    for (int64_t index = 1; index < count(); ++index) {
      if (facts(index).label == facts(0).label) return false;
    }
    return !label_number(described.class_names[facts(0).label]) && !finder.find(path) &&
           finder.find(relative_path(1));
  }

  void take_classes(const ListFacts& list, const Options& options, const Context& context) {
    const fs::path beside = options.file.parent_path() / "cls.csv";
    std::vector<std::string> given = options.given_classes();
    if (given.empty() && list.is_from_zcls && file_exists(beside)) given = read_class_list(beside, options);
    described.classes_are_given = !given.empty();

    std::vector<int32_t> places(described.class_names.size(), kNoLabel);
    std::vector<SeenLabel> seen;
    for (int64_t index = 0; index < count(); ++index) {
      const int64_t label = facts(index).label;
      if (places[label] != kNoLabel) continue;
      places[label] = static_cast<int32_t>(seen.size());
      seen.push_back({.text = described.class_names[label], .line = rows_[index].line});
    }
    ListClasses classes = classes_of(seen, {.classes = given.empty() ? list.class_names : given,
                                            .first_label = options.first_label,
                                            .num_classes = context.num_classes});
    relabel(places);
    relabel(classes.labels);
    described.class_names = std::move(classes.names);
    if (classes.first_label) described.settled_options["first_label"] = std::to_string(*classes.first_label);
  }

  /// A row for each of an image's labels, or for each of its annotators.
  void refuse_repeated_images() {
    std::vector<std::pair<size_t, int64_t>> by_path(count());
    for (int64_t index = 0; index < count(); ++index)
      by_path[index] = {std::hash<std::string>()(relative_path(index)), index};
    std::ranges::sort(by_path);
    std::vector<std::string> cases;
    for (size_t i = 1; i < by_path.size(); ++i) {
      const auto [first, second] = std::pair(by_path[i - 1].second, by_path[i].second);
      if (by_path[i].first == by_path[i - 1].first && facts(first).label != facts(second).label)
        cases.push_back(
            concat(relative_path(first), " on lines ", rows_[first].line, " and ", rows_[second].line));
    }
    if (10 * std::ssize(cases) > count()) {
      throw InputError(concat(cases.size(), " images are listed again under another label, such as ",
                              cases.front(),
                              "; multi-label data cannot be read, so give each image one label"));
    }
    if (!cases.empty())
      described.repairs.push_back({.what = "images are listed again under another label", .cases = cases});
  }

  std::vector<Row> rows_;
  std::map<std::string, uint32_t> splits_;
};

}  // namespace

void register_image_list(Registry& registry) {
  registry.add<ImageList>("image_list", "A CSV, text or JSON file that lists images with their labels");
}

}  // namespace dtengine
