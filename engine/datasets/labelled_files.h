#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "dtengine/dataset.h"
#include "engine/util/files.h"

namespace dtengine {

struct LabelledFilesOptions {
  std::optional<std::string> split;
  double val_share = 0.2;
  int64_t split_seed = 0;
  bool grey = false;

  void declare(Schema& schema);
};

/// Image files with a class for each, kept compactly enough for many millions.
class LabelledFiles : public Dataset {
 public:
  DatasetInfo info() const override;
  SampleFacts facts(int64_t index) const override { return {.label = entries_.at(index).label}; }
  StoredSample read(int64_t index) const override;
  std::string name_of(int64_t index) const override { return display_path(path_of(index)); }
  SampleOrigin origin(int64_t index) const override;

 protected:
  /// `path` is absolute or within the root. Returns the number of the class's name, counted as they appear.
  int32_t add(std::string_view path, std::string_view class_name);
  int32_t add_class(std::string_view name);
  /// In order of appearance, in Unicode's composed form.
  const std::vector<std::string>& classes_seen() const { return class_names_; }
  std::string relative_path(int64_t index) const;
  int64_t count() const { return std::ssize(entries_); }

  /// Gives the classes their final order, in which `labels` has the place of each one seen, and keeps the
  /// split that the options ask for.
  void finish(fs::path root, std::vector<std::string> class_names, const std::vector<int32_t>& labels,
              const LabelledFilesOptions& options);
  /// The same, with the classes in order of name.
  void finish(fs::path root, const LabelledFilesOptions& options);

  std::vector<Repair> repairs;

 private:
  struct Entry {
    uint32_t block;  ///< Of `paths_`, where the path ends with a zero byte.
    uint32_t offset;
    int32_t label;
  };

  fs::path path_of(int64_t index) const { return root_ / relative_path(index); }
  void keep_split(const LabelledFilesOptions& options);

  fs::path root_;
  bool is_grey_ = false;
  std::vector<std::string> class_names_;
  std::unordered_map<std::string, int32_t> labels_by_spelling_;
  std::vector<std::string> paths_;  ///< Blocks, so that growing copies nothing.
  std::deque<Entry> entries_;
};

}  // namespace dtengine
