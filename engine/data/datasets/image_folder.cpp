#include <spdlog/spdlog.h>

#include <set>

#include "dtengine/dataset.h"
#include "dtengine/error.h"
#include "engine/data/builtins.h"
#include "engine/util/files.h"

namespace dtengine {
namespace {

constexpr uint64_t kLargestImageFileBytes = uint64_t{1} << 30U;

/// What file managers and archivers leave behind.
bool is_litter(const fs::path& path) {
  const std::string name = lower_case(path.filename().string());
  return name.starts_with('.') || name == "__macosx" || name == "thumbs.db" || name == "desktop.ini";
}

bool has_image_extension(const fs::path& path) {
  static const std::set<std::string> kExtensions = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
  return kExtensions.contains(lower_case(path.extension().string()));
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

class ImageFolder : public Dataset {
 public:
  struct Options {
    fs::path root;

    void declare(Schema& schema) {
      schema.add("root", root, "a folder with one subfolder for each class").required();
    }
  };

  explicit ImageFolder(const Options& options) : root_(options.root) {
    std::vector<std::string> passed_over;
    for (const fs::directory_entry& entry : list_folder(root_)) {
      if (is_litter(entry)) continue;
      if (is_folder(entry)) {
        class_names_.push_back(entry.path().filename().string());
        std::set<fs::path> visited = {fs::canonical(root_)};
        add_images(entry, visited, passed_over);
      } else if (has_image_extension(entry)) {
        passed_over.push_back(display_path(entry));
      }
    }
    if (samples_.empty()) {
      throw InputError(concat(display_path(root_),
                              " has no JPEG or PNG files in class folders; arrange them as ",
                              display_path(root_ / "CLASS/IMAGE.jpg")));
    }
    if (!passed_over.empty()) {
      spdlog::warn("{} files are left out, being outside any class folder or not named as JPEG or PNG: {}",
                   passed_over.size(), join(passed_over, 3));
    }
  }

  DatasetInfo info() const override { return {.size = std::ssize(samples_), .class_names = class_names_}; }

  SampleFacts facts(int64_t index) const override { return {.label = samples_.at(index).label}; }

  StoredSample read(int64_t index) const override {
    const Entry& sample = samples_.at(index);
    return {.image = read_bytes(sample.path, kLargestImageFileBytes), .annotations = {.label = sample.label}};
  }

  std::string name_of(int64_t index) const override { return display_path(samples_.at(index).path); }

 private:
  struct Entry {
    std::string path;
    int64_t label;
  };

  /// `visited` ends loops of links.
  void add_images(const fs::path& folder, std::set<fs::path>& visited,
                  std::vector<std::string>& passed_over) {
    if (!visited.insert(fs::canonical(folder)).second) return;
    for (const fs::directory_entry& entry : list_folder(folder)) {
      if (is_litter(entry)) continue;
      if (is_folder(entry)) {
        add_images(entry, visited, passed_over);
      } else if (has_image_extension(entry)) {
        samples_.push_back({.path = entry.path().string(), .label = std::ssize(class_names_) - 1});
      } else {
        passed_over.push_back(display_path(entry));
      }
    }
  }

  fs::path root_;
  std::vector<std::string> class_names_;
  std::vector<Entry> samples_;
};

}  // namespace

void register_image_folder(Registry& registry) {
  registry.add<ImageFolder>("image_folder", "JPEG and PNG files in one folder for each class");
}

}  // namespace dtengine
