// The files of the folder that the user names, and what can be said of them if no format fits.
#pragma once

#include "dtengine/found_dataset.h"

namespace dtengine {

/// The absolute path, whose last part is the name of the file or folder.
std::filesystem::path whole_path(const std::filesystem::path& path);

/// `path` is a folder, or a file whose folder is listed. Throws InputError if there is no such path.
FolderListing list_files(const std::filesystem::path& path);

/// If all the listing's images lie in one subfolder, as in an unpacked archive, the listing of that folder.
std::optional<FolderListing> only_subfolder(const FolderListing& listing);

/// If the listing has a labelling tool's export that no data set reads, says so, and which export to use.
std::optional<std::string> explain_unreadable_export(const FolderListing& listing);

/// Says what the listing holds, and what the user can do to get data that can be trained on.
std::string explain_unknown_format(const FolderListing& listing);

}  // namespace dtengine
