#include <map>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/class_matcher.h"
#include "dtengine/io/digest.h"
#include "dtengine/io/file_finder.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/image_paths.h"
#include "dtengine/io/picture.h"
#include "dtengine/io/repairs.h"
#include "dtengine/plugin.h"
#include "plugins/datasets/common/folder_roles.h"
#include "plugins/datasets/common/labelled_files.h"
#include "plugins/datasets/list/list_evidence.h"
#include "plugins/datasets/rle_list/rle_table.h"

namespace dtengine {
namespace {

/// The number of the mask's pixels that have another of its pixels `step` numbers further on.
int64_t pixels_with_neighbour(const std::vector<PixelRun>& runs, int64_t step) {
  int64_t count = 0;
  for (size_t own = 0, other = 0; own < runs.size() && other < runs.size();) {
    const int64_t start = runs[own].start + step;
    const int64_t end = start + runs[own].length;
    const int64_t other_end = int64_t{runs[other].start} + runs[other].length;
    count += std::max<int64_t>(0, std::min(end, other_end) - std::max<int64_t>(start, runs[other].start));
    ++(end < other_end ? own : other);
  }
  return count;
}

class RleList : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions {
    fs::path file;
    fs::path root;
    std::optional<std::string> order;
    std::optional<std::string> unannotated;

    void declare(Schema& schema) {
      schema.add("file", file, "the path of the CSV file, which has a row for each image and class")
          .required();
      schema.add("root", root, "the folder of the images; by default, the folder of the file");
      schema
          .add("order", order,
               "whether the pixels are numbered down the columns or along the rows; by default, this is "
               "detected from the masks")
          .one_of({"columns", "rows"});
      schema
          .add("unannotated", unannotated,
               "whether an image that lies among the listed ones, but has no row, counts as background or is "
               "skipped; by default it is skipped")
          .one_of({"background", "skip"});
      LabelledFilesOptions::declare(schema);
    }
  };

  static std::vector<FoundDataset> detect(const FolderListing& listing) {
    const FolderTree tree(listing.root, listing.files);
    ImageIndex images(tree);
    std::vector<SplitFile> files;
    for (const std::string_view file : possible_lists(tree)) {
      if (std::optional<Value> options = options_of_table(tree, file, images))
        files.push_back({.path = std::string(file), .options = std::move(*options)});
    }
    std::vector<FoundDataset> readings = readings_by_split(listing, files, "run-length masks in ");
    for (FoundDataset& found : readings) found.task = "segmentation";
    return readings;
  }

  explicit RleList(const Options& options)
      : LabelledFiles(options.root.empty() ? options.file.parent_path() : options.root, options),
        file_(options.file) {
    std::string bytes = read_text(file_);
    try {
      RleTable table = parse_rle_table(options.decode(std::move(bytes)));
      add_images(table.rows);
      take_or_leave_unlisted(options);
      name_classes(options);
      are_runs_in_columns_ =
          options.order ? options.order == "columns" : runs_follow_columns(table.has_encoded_pixels);
    } catch (...) {
      rethrow_with_context(display_path(file_));
    }
    if (!options.order) described.settled_options["order"] = are_runs_in_columns_ ? "columns" : "rows";
    described.fields = {
        {.name = kClassMap, .type = FieldSpec::Type::kClassIndex, .geometry = FieldSpec::Geometry::kMap}};
    described.image_folder_option = "root";
  }

  SampleFacts facts(int64_t /*index*/) const override { return {}; }

  StoredSample read(int64_t index) const override {
    EncodedImage image = read_image_file(root() / relative_path(index));
    const Size size = Picture(image).size();
    return {.image = std::move(image),
            .annotations = {.fields = {{kClassMap, class_map(rows_[index], size)}}},
            .annotated_size = size};
  }

  SampleOrigin origin(int64_t index) const override {
    Digest digest;
    for (const RleRow& row : rows_[index]) {
      for (const PixelRun& run : row.runs) digest.add(run.start).add(run.length).add(row.label);
    }
    SampleOrigin origin = LabelledFiles::origin(index);
    origin.digest = digest.value();
    return origin;
  }

 private:
  static std::optional<Value> options_of_table(const FolderTree& tree, std::string_view file,
                                               ImageIndex& images) {
    constexpr size_t kStartBytes = size_t{1} << 20U;
    std::vector<std::string> paths;
    bool has_runs = false;
    const std::string start = tree.start_of(file, kStartBytes);
    Value options = Value::map({{"file", path_option(tree, file)}});
    try {
      const RleTable table = parse_rle_table(start);
      for (const RleRow& row : table.rows) {
        paths.push_back(row.image);
        has_runs = has_runs || !row.runs.empty();
      }
    } catch (const InputError&) {
      // Under this title the table can be nothing else, and the constructor says what is wrong with it.
      const bool is_certain =
          start.find("EncodedPixels") != std::string::npos && split_in_path(file) != "test";
      return is_certain ? std::optional(options) : std::nullopt;
    }
    ListEvidence list{.file = std::string(file)};
    if (!has_runs || !locate_images(tree, paths, images, list)) return std::nullopt;
    if (list.root) options.set("root", path_option(tree, *list.root));
    return options;
  }

  void add_images(std::vector<RleRow>& rows) {
    FileFinder finder(root(), std::ssize(rows), [&](int64_t index) { return rows[index].image; });
    std::map<std::string, size_t> places;
    for (RleRow& row : rows) {
      const auto [place, is_new] = places.try_emplace(row.image, rows_.size());
      if (is_new) {
        const std::optional<std::string> image = finder.find(row.image);
        if (!image) {
          throw InputError(concat("line ", row.line, ": there is no image '", row.image, "' in ",
                                  display_path(root()),
                                  "; correct the line, or set 'root' to the folder of the images"));
        }
        add(*image, "");
        rows_.emplace_back();
      }
      if (row.label.empty() && !row.runs.empty()) row.label = "object";
      rows_[place->second].push_back(std::move(row));
    }
  }

  /// Some competitions have no row for an image without a defect.
  void take_or_leave_unlisted(const Options& options) {
    if (options.unannotated == "skip" ||
        (!options.unannotated && may_share_folder_with_other_splits(file_, root())))
      return;
    std::set<fs::path> listed;
    std::set<fs::path> folders;
    for (int64_t index = 0; index < count(); ++index)
      folders.insert(listed.insert(relative_path(index)).first->parent_path());
    for_each_file(root(), [&](const fs::path& file) {
      const fs::path inner = file.lexically_relative(root());
      if (!has_image_extension(file.native()) || listed.contains(inner) ||
          !folders.contains(inner.parent_path()))
        return;
      if (!options.unannotated)
        return note_repair(described.repairs,
                           "images have no row, and are left out unless you add 'unannotated: background'",
                           display_path(file));
      add(inner.native(), "");
      rows_.emplace_back();
    });
  }

  /// The first class has the pixels that no mask covers.
  void name_classes(const Options& options) {
    std::set<std::string> seen;
    for (const std::vector<RleRow>& rows : rows_) {
      for (const RleRow& row : rows) seen.insert(row.label);
    }
    seen.erase("");
    std::vector<std::string> names(seen.begin(), seen.end());
    std::vector<std::string> given = options.given_classes(names);
    const bool are_numbers = std::ranges::all_of(
        names, [](const std::string& name) { return is_numeral(name) && name.size() < 6; });
    const bool is_given = !given.empty();
    if (!is_given) {
      std::ranges::stable_sort(names, {}, [&](const std::string& name) {
        return std::pair(plain_word(name) != "background", are_numbers ? std::stoi(name) : 0);
      });
      given = names;
      if (given.empty() || plain_word(given.front()) != "background")
        given.insert(given.begin(), "background");
    }
    const ClassMatcher matcher(given);
    for (const std::string& name : names) {
      std::optional<int64_t> label = matcher.find(name);
      if (!label && are_numbers && std::stoul(name) < given.size()) label = std::stoi(name);
      if (!label)
        throw InputError(concat("the class '", name, "' is not in 'classes'; ", suggest(name, given)));
      labels_[name] = static_cast<float>(*label);
    }
    described.class_names = std::move(given);
    described.classes_are_given = true;
  }

  /// In the right order, a pixel's neighbour in the next column or row is mostly in the mask too.
  bool runs_follow_columns(bool is_usual) const {
    constexpr int64_t kTriedImages = 32;
    int64_t lead_of_columns = 0;
    for (int64_t index = 0, tried = 0; index < count() && tried < kTriedImages; ++index) {
      if (std::ranges::all_of(rows_[index], [](const RleRow& row) { return row.runs.empty(); })) continue;
      ++tried;
      try {
        const Size size = Picture(read_image_file(root() / relative_path(index))).size();
        for (const RleRow& row : rows_[index])
          lead_of_columns +=
              pixels_with_neighbour(row.runs, size.height) - pixels_with_neighbour(row.runs, size.width);
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is reported when its turn comes.
      }
    }
    if (lead_of_columns != 0 || is_usual) return lead_of_columns >= 0;
    throw InputError(
        "its pixels could be numbered down the columns or along the rows, as with any square image; add "
        "'order: "
        "columns' or 'order: rows', and look at the masks with `dtengine check --preview`");
  }

  /// Where masks overlap, the later row counts.
  Field class_map(const std::vector<RleRow>& rows, Size size) const {
    std::vector<float> labels(int64_t{size.height} * size.width);
    for (const RleRow& row : rows) {
      for (const PixelRun& run : row.runs) {
        const size_t end = size_t{run.start} + run.length;
        if (end > labels.size()) {
          throw InputError(concat("its mask in ", display_path(file_), ", line ", row.line,
                                  ", reaches pixel ", end, ", but the image has ", labels.size(),
                                  "; use the images at the masks' size"));
        }
        const float label = labels_.at(row.label);
        for (size_t pixel = run.start; pixel < end; ++pixel)
          labels[are_runs_in_columns_ ? (pixel % size.height * size.width) + (pixel / size.height) : pixel] =
              label;
      }
    }
    return {{size.height, size.width}, std::move(labels)};
  }

  fs::path file_;
  std::vector<std::vector<RleRow>> rows_;  ///< By image.
  std::map<std::string, float> labels_;    ///< By the table's name of the class.
  bool are_runs_in_columns_ = true;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<RleList>("rle_list",
                        "A CSV file of run-length masks, as Kaggle's competitions have, for segmentation");
}

}  // namespace dtengine
