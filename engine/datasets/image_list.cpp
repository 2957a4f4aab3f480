#include <algorithm>
#include <map>

#include <ranges>
#include <set>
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
      schema
          .add("label_separator", columns.label_separator,
               "between the labels of an image, which makes the data multi-label")
          .must([this] { return columns.label_separator != ""; }, "must not be empty; put a blank in quotes");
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
      if (facts.has_class_columns || options.columns.label_separator) {
        take_class_sets(facts, options, context);
      } else {
        take_classes(facts, options, context);
        refuse_repeated_images();
      }
      if (const auto part = is_divided ? std::nullopt : options.part_to_take(context)) divide(*part, options);
      rows_ = {};
    } catch (...) {
      rethrow_with_context(display_path(options.file));
    }
  }

  SampleFacts facts(int64_t index) const override {
    if (class_sets_.empty()) return LabelledFiles::facts(index);
    const std::vector<int64_t>& labels = class_sets_[label_of(index)];
    return {.label = each_has_one_ ? labels.front() : kNoLabel, .object_labels = labels};
  }

  StoredSample read(int64_t index) const override {
    StoredSample sample = LabelledFiles::read(index);
    if (class_sets_.empty()) return sample;
    std::vector<float> flags(described.class_names.size());
    for (const int64_t label : class_sets_[label_of(index)]) flags[label] = 1;
    sample.annotations = {.label = facts(index).label,
                          .fields = {{kMultiHot, Field({std::ssize(flags)}, flags)}}};
    return sample;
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
    const bool divides_training = has("train") && options.divides() && (wanted == "val" || wanted == "train");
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
    adopt(std::move(classes));
  }

  /// So far, each distinct text in the labels' place has counted as a class. It now stands for a set of them.
  void take_class_sets(const ListFacts& list, const Options& options, const Context& context) {
    std::vector<SeenLabel> seen;
    std::map<std::string, int64_t> places;
    const auto place_of = [&](const std::string& text, int64_t line) {
      const auto [entry, is_new] = places.emplace(text, seen.size());
      if (is_new) seen.push_back({.text = text, .line = line});
      return entry->second;
    };
    std::map<int32_t, std::set<int64_t>> sets;
    for (int64_t index = 0; index < count(); ++index) {
      const auto [set, is_new] = sets.try_emplace(label_of(index));
      if (!is_new) continue;
      const std::string& text = described.class_names[label_of(index)];
      for (size_t column = 0; list.has_class_columns && column < text.size(); ++column) {
        if (text[column] == '1') set->second.insert(place_of(list.class_names[column], rows_[index].line));
      }
      for (const std::string& label :
           split_labels(list.has_class_columns ? "" : text, options.columns.label_separator.value_or(" ")))
        set->second.insert(place_of(label, rows_[index].line));
    }
    if (seen.empty()) throw InputError("no image has a label");
    const std::vector<std::string> given = options.given_classes();
    ListClasses classes = classes_of(seen, {.classes = given.empty() ? list.class_names : given,
                                            .first_label = options.first_label,
                                            .num_classes = context.num_classes,
                                            .are_separated = true});
    class_sets_.resize(described.class_names.size());
    for (const auto& [text, set] : sets) {
      for (const int64_t place : set) class_sets_[text].push_back(classes.labels[place]);
    }
    adopt(std::move(classes));
    described.classes_are_given = !given.empty() || list.has_class_columns;
    described.fields = {{.name = kMultiHot, .type = FieldSpec::Type::kByClass}};
    join_rows_of_each_image();
    for (std::vector<int64_t>& labels : class_sets_) {
      std::ranges::sort(labels);
      labels.erase(std::ranges::unique(labels).begin(), labels.end());
    }
    each_has_one_ = std::ranges::all_of(std::views::iota(int64_t{0}, count()), [&](int64_t index) {
      return class_sets_[label_of(index)].size() == 1;
    });
  }

  void adopt(ListClasses classes) {
    described.class_names = std::move(classes.names);
    if (classes.first_label) described.settled_options["first_label"] = std::to_string(*classes.first_label);
  }

  /// Pairs of an earlier and a later row that name one image.
  std::vector<std::pair<int64_t, int64_t>> repeated_images() const {
    std::vector<std::pair<size_t, int64_t>> by_path(count());
    for (int64_t index = 0; index < count(); ++index)
      by_path[index] = {std::hash<std::string>()(relative_path(index)), index};
    std::ranges::sort(by_path);
    std::vector<std::pair<int64_t, int64_t>> pairs;
    for (size_t i = 1; i < by_path.size(); ++i) {
      if (by_path[i].first == by_path[i - 1].first)
        pairs.emplace_back(by_path[i - 1].second, by_path[i].second);
    }
    return pairs;
  }

  void join_rows_of_each_image() {
    std::vector<bool> is_joined(count());
    for (const auto& [earlier, later] : repeated_images()) {
      std::vector<int64_t> both = class_sets_[label_of(earlier)];
      std::ranges::copy(class_sets_[label_of(later)], std::back_inserter(both));
      set_label(later, static_cast<int32_t>(class_sets_.size()));
      class_sets_.push_back(std::move(both));
      is_joined[earlier] = true;
    }
    keep_rows([&](int64_t index) { return !is_joined[index]; });
  }

  /// A row for each of an image's labels, or for each of its annotators.
  void refuse_repeated_images() {
    std::vector<std::string> cases;
    for (const auto& [first, second] : repeated_images()) {
      if (label_of(first) != label_of(second))
        cases.push_back(
            concat(relative_path(first), " on lines ", rows_[first].line, " and ", rows_[second].line));
    }
    if (10 * std::ssize(cases) > count()) {
      throw InputError(concat(cases.size(), " images are listed again under another label, such as ",
                              cases.front(),
                              "; give each image one label, or for multi-label data set 'label_separator'"));
    }
    if (!cases.empty())
      described.repairs.push_back({.what = "images are listed again under another label", .cases = cases});
  }

  std::vector<std::vector<int64_t>> class_sets_;  ///< In multi-label data, what an entry's label stands for.
  bool each_has_one_ = false;                     ///< Then it serves classification too.
  std::vector<Row> rows_;
  std::map<std::string, uint32_t> splits_;
};

}  // namespace

void register_image_list(Registry& registry) {
  registry.add<ImageList>("image_list", "A CSV, text or JSON file that lists images with their labels");
}

}  // namespace dtengine
