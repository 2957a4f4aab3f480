#include "dtengine/io/image_paths.h"

#include <algorithm>
#include <set>

#include "dtengine/error.h"
#include "dtengine/io/file_kinds.h"
#include "dtengine/io/unicode.h"

namespace dtengine {
namespace {

bool has_name_of_litter(const fs::path& path) {
  const std::string name = lower_case(path.filename().native());
  return name.starts_with('.') || name == "__macosx" || name == "thumbs.db" || name == "desktop.ini" ||
         name == "@eadir" || name == "$recycle.bin";
}

/// A copy of a run may lack the hidden lock.
bool is_folder_of_run(const fs::path& folder) {
  return file_exists(folder / "config.yaml") &&
         (file_exists(folder / ".lock") || file_exists(folder / "metrics.jsonl"));
}

/// Whether the folder is a run's, or has nothing but runs and a sweep's report. Someone who trains from
/// within the data's folder gets such folders there. A folder of data is told by its first entry.
bool holds_only_runs(const fs::path& folder, int depth = 0) {
  constexpr int kMaxDepth = 3;
  if (is_folder_of_run(folder)) return true;
  bool has_run = false;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (has_name_of_litter(*entry) || entry->path().filename() == "report.html") continue;
    if (depth == kMaxDepth || !entry->is_directory(error) || !holds_only_runs(*entry, depth + 1))
      return false;
    has_run = true;
  }
  return has_run;
}

/// The default folder of runs may have other things too, such as exported models.
bool is_output_of_runs(const fs::path& folder) {
  const auto holds_runs = [](const fs::path& inner) { return holds_only_runs(inner); };
  return holds_runs(folder) ||
         (folder.filename() == "runs" && std::ranges::any_of(list_folder(folder), holds_runs));
}

void walk(const fs::path& folder, int depth, std::set<fs::path>& visited,
          const std::function<void(const fs::path&)>& visit) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  if (depth > kDeepestFolder)
    throw InputError(
        concat(display_path(folder), " is more than ", kDeepestFolder, " folders deep; move it up"));
  for (const fs::directory_entry& entry : list_folder(folder)) {
    std::error_code ignored;
    if (has_name_of_litter(entry)) continue;
    if (!entry.is_directory(ignored)) {
      visit(entry);
    } else if (!is_output_of_runs(entry)) {
      walk(entry, depth + 1, visited, visit);
    }
  }
}

}  // namespace

bool is_litter(const fs::path& path) {
  if (has_name_of_litter(path)) return true;
  // A bare name has no place to look at. The extension spares the file system a question for each image.
  return path.has_parent_path() && !has_image_extension(path.native()) && is_folder(path) &&
         is_output_of_runs(path);
}

bool is_image_file(const fs::path& path) {
  if (has_image_extension(path.native())) return true;
  try {
    return !image_format(read_start(path, kSignatureBytes)).empty();
  } catch (const InputError&) {
    return false;
  }
}

void for_each_file(const fs::path& folder, const std::function<void(const fs::path&)>& visit) {
  if (!is_folder(folder)) list_folder(folder);  // Its error gives the path and the reason.
  std::set<fs::path> visited;
  const fs::path start = fs::canonical(folder);
  for (const fs::path& inner : {start.parent_path(), fs::canonical(fs::absolute(folder).parent_path())}) {
    for (fs::path above = inner; visited.insert(above).second;) above = above.parent_path();
  }
  walk(folder, 0, visited, visit);
}

std::string portable_path(std::string_view written) {
  std::string path(written);
  std::ranges::replace(path, '\\', '/');
  while (path.starts_with("./")) path.erase(0, 2);
  return path;
}

fs::path existing_spelling(const fs::path& path) {
  const bool is_ascii = std::ranges::all_of(path.native(), [](unsigned char byte) { return byte < 0x80; });
  if (is_ascii || file_exists(path)) return path;
  fs::path found;
  for (const fs::path& part : path) {
    const std::array<fs::path, 3> spellings = {found / part, found / composed(part.native()),
                                               found / decomposed(part.native())};
    const auto existing = std::ranges::find_if(spellings, file_exists);
    if (existing == spellings.end()) return path;
    found = *existing;
  }
  return found;
}

EncodedImage read_image_file(const fs::path& path) {
  return read_bytes(existing_spelling(path), kLargestImageFileBytes);
}

}  // namespace dtengine
