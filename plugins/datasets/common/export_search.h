// What the `detect` functions of the formats with objects share: finding a format's files, sorting them into
// splits, and finding their images.
#pragma once

#include <functional>
#include <map>

#include "dtengine/found_dataset.h"
#include "plugins/datasets/common/annotation_file.h"
#include "plugins/datasets/common/folder_tree.h"

namespace dtengine {

/// The start of a file, in which a format's ASCII words can be looked for whatever its encoding is. It is
/// empty if the file cannot be read.
std::string start_of_annotations(const fs::path& file);
/// Whether the text has each of these keys, at any depth.
bool has_json_keys(std::string_view text, std::initializer_list<const char*> keys);
/// The name of an XML file's first element, in lower case.
std::string first_xml_element(std::string_view start);

/// Judges by the extension and the start of the file.
bool is_in_format(const fs::path& file, const AnnotationFormat& format);
/// The files with one of the `extensions` whose start passes the test. Where there are very many, a sample
/// decides for all.
std::vector<std::string_view> files_that_start_like(const FolderListing& listing,
                                                    const std::vector<std::string>& extensions,
                                                    const std::function<bool(std::string_view)>& is_such);

/// The deepest folder that has all these files below it.
std::string_view common_folder(std::span<const std::string_view> files);
/// `folder`, or else the nearest folder around it that has an image below it.
std::string_view nearest_with_images(const FolderTree& tree, std::string_view folder);
/// The deepest folder that has the images of the annotations in `folder`, which belong to `split`.
std::string_view image_folder_of(const FolderTree& tree, std::string_view folder, const std::string& split);

/// Sorts files that each annotate one image by the split that their folder names. Unless some are for
/// training and some are not, all count as "train".
std::map<std::string, std::vector<std::string_view>> by_split_of_folder(
    std::span<const std::string_view> files);

/// The end of a reading's description, which names the files or folders that none of its splits reads.
std::string passed_over_text(const std::vector<std::string>& paths);

Value path_value(const fs::path& path);
/// Sets the options of "train", "val" or "test".
void set_split(FoundDataset& found, const std::string& split, Value options);
/// Sets an option in each split that there is.
void set_in_all_splits(FoundDataset& found, const std::string& option, const std::string& text);

/// Calls `read` with the bytes of some of the files. What cannot be read is left for the data set to report.
void read_some(const FolderTree& tree, std::span<const std::string_view> files,
               const std::function<void(std::string bytes)>& read);

}  // namespace dtengine
