// YOLO's data.yaml: its classes, and where its images and their labels are.
#pragma once

#include "engine/datasets/text_options.h"

namespace dtengine {

class YoloLayout {
 public:
  /// `download` and other keys that it has no use for are ignored. All members throw InputError.
  YoloLayout(fs::path file, const TextOptions& options);

  /// By number. They are just the numbers if it gives only their count.
  const std::vector<std::string>& class_names() const { return class_names_; }
  bool names_its_classes() const { return entry("names") != nullptr; }
  size_t keypoint_numbers() const;
  int channels() const;

  struct Listed {
    fs::path image;
    std::string key;  ///< Its path within the folder or the list that has it.
  };
  /// Of `split`, or without one, of the role's. They are in order of name.
  std::vector<Listed> images(const std::optional<std::string>& split, bool is_validation) const;

  /// Where its labels are, or would be.
  static fs::path label_file(const fs::path& image);

 private:
  /// Null if it is missing or empty.
  const Value* entry(const std::string& key) const;
  [[noreturn]] static void refuse(const Value& value, const std::string& reason);
  static int64_t count_in(const Value& value);
  void read_classes();
  std::vector<const Value*> split_entries(const std::optional<std::string>& split, bool is_validation) const;
  fs::path locate(const Value& written) const;
  void add_listed(const fs::path& list, std::vector<Listed>& images) const;

  fs::path folder_;
  const TextOptions& options_;
  Value tree_;
  std::vector<std::string> class_names_;
};

}  // namespace dtengine
