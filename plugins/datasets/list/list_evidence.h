// Whether a text file is a list of images with their labels, and how it is to be read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plugins/datasets/list/image_index.h"

namespace dtengine {

struct ListEvidence {
  std::string file;
  std::vector<std::string> header;
  std::optional<std::string> root;  ///< The folder of the images, if the paths do not start beside the list.
  bool finds_images = false;
  bool images_are_in_class_folders = false;

  /// The rest is known only if the columns are clear. Otherwise it is for the data set to ask for them.
  bool has_clear_columns = false;
  bool has_plain_labels =
      false;  ///< Whether the titles, or their absence, leave no doubt that it has labels.
  bool has_class_columns = false;
  std::vector<std::string> class_columns;  ///< Their titles, if the data set should be given them.
  bool has_numbered_labels = false;
  bool has_one_label_each = true;
  bool has_only_one_class = false;
  std::optional<std::string> label_separator;
  bool has_test_rows = false;  ///< Whether a column of splits has labelled rows for testing.
  /// The title of a column that tells which images show the same patient, or come from the same video.
  std::optional<std::string> group_column;
};

/// The text files that are worth a look, by their names and places.
std::vector<std::string_view> possible_lists(const FolderTree& tree);

/// Notes in `list` where its images are. Returns false unless a fair share of its `paths` lead to images.
bool locate_images(const FolderTree& tree, const std::vector<std::string>& paths, ImageIndex& images,
                   ListEvidence& list);

/// Returns nothing for any other file, such as a table of boxes or of masks, or a list without labels.
std::optional<ListEvidence> examine_list(const FolderTree& tree, std::string_view file, ImageIndex& images);

}  // namespace dtengine
