#include "dtengine/error.h"
#include "engine/datasets/builtins.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/labelled_files.h"
#include "engine/datasets/repairs.h"
#include "engine/images/file_kinds.h"

namespace dtengine {
namespace {

class ImageFolder : public LabelledFiles {
 public:
  struct Options : LabelledFilesOptions {
    fs::path root;

    void declare(Schema& schema) {
      schema.add("root", root, "a folder with one subfolder for each class").required();
      LabelledFilesOptions::declare(schema);
    }
  };

  explicit ImageFolder(const Options& options) {
    const fs::path root = existing_spelling(options.root);
    for (const fs::directory_entry& entry : list_folder(root)) {
      if (is_litter(entry)) continue;
      if (is_folder(entry)) {
        add_class_folder(root, entry.path().filename());
      } else if (has_image_extension(entry.path().native())) {
        note_repair(repairs, "images are left out, being in no class folder", display_path(entry));
      }
    }
    if (count() == 0) {
      throw InputError(concat(display_path(root), " has no images in class folders; arrange them as ",
                              display_path(root / "CLASS/IMAGE.jpg")));
    }
    check_for_splits(root);
    finish(root, options);
  }

 private:
  void add_class_folder(const fs::path& root, const std::string& name) {
    if (lies_within(fs::canonical(root), fs::canonical(root / name)))
      return note_repair(repairs, "links that lead back up are left out", display_path(root / name));

    add_class(name);
    for_each_file(root / name, [&](const fs::path& file) {
      if (is_image_file(file)) {
        add(file.lexically_relative(root).native(), name);
      } else {
        note_repair(repairs, "files are left out, not being images", display_path(file));
      }
    });
  }

  /// One folder too high, "train" and "val" would quietly become the classes.
  void check_for_splits(const fs::path& root) const {
    const auto is_split = [](const std::string& name) {
      const std::string word = lower_case(name);
      return word.starts_with("train") || word.starts_with("val") || word.starts_with("test");
    };
    const bool has_classes_inside = std::ranges::count(relative_path(0), '/') > 1;
    if (classes_seen().size() < 2 || !std::ranges::all_of(classes_seen(), is_split) || !has_classes_inside)
      return;
    throw InputError(concat(display_path(root), " holds splits (", join(classes_seen()),
                            "), not classes; set 'root' to one of them"));
  }
};

}  // namespace

void register_image_folder(Registry& registry) {
  registry.add<ImageFolder>("image_folder", "Image files in one folder for each class");
}

}  // namespace dtengine
