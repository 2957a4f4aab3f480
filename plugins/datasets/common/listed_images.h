#pragma once

#include <functional>
#include <set>

#include "plugins/datasets/common/annotated_images.h"
#include "plugins/datasets/common/annotation_file.h"

namespace dtengine {

struct ListedImagesOptions : AnnotatedImagesOptions {
  fs::path annotations;
  fs::path root;

  void declare(Schema& schema);
};

/// Images that are named by the files that annotate them.
class ListedImages : public AnnotatedImages {
 protected:
  /// Gives the size of the image at an index of its file, if that image can be read.
  using SizeOfImage = std::function<std::optional<Size>(size_t index)>;
  /// Lets a format parse by options of its own, and settle what only the images can show.
  struct Reader {
    std::function<AnnotationFile(std::string bytes)> parse;
    std::function<void(AnnotationFile&, const SizeOfImage&)> settle;
  };

  /// Reads the annotations, and takes the split that `context` asks for. Throws InputError.
  void load(const AnnotationFormat& format, const ListedImagesOptions& options, const Context& context,
            const Reader& reader = {});

 private:
  struct Source {
    fs::path path;
    AnnotationFile content;
  };

  /// What is known of the entries besides themselves, until the split is chosen.
  struct Listing {
    fs::path annotations;
    fs::path root;
    std::map<fs::path, fs::path> file_of;  ///< The annotation file of each image.
    std::vector<std::string> splits;       ///< By entry. A name is empty if nothing states it.
    std::set<fs::path> unfinished;
    std::string kept_split;  ///< Empty if all entries are kept.
  };

  /// Replaces each path by that of the image file.
  static void locate_images(std::span<Source> sources, const fs::path& root);
  void add_entries(const Source& source, Listing& listing);
  void add_shapes(Entry& entry, const ListedImage& image, const fs::path& file);
  /// Keeps the entries of the split that `context` asks for, and notes its name in the listing.
  void keep_split(Listing& listing, const Context& context);
  /// The images that lie beside the entries' images, and that no file lists. Of divided data, they belong to
  /// the split that their folder names, and otherwise to training.
  std::vector<Entry> unlisted_images(const Listing& listing) const;
  void take_or_leave_unannotated(const Listing& listing, const ListedImagesOptions& options);
};

}  // namespace dtengine
