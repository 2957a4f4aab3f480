#include "tools/train/data_choice.h"

#include <algorithm>

#include "dtengine/dataset.h"
#include "dtengine/error.h"
#include "dtengine/io/files.h"
#include "tools/train/folder_listing.h"
#include "tools/train/shell_word.h"

namespace dtengine {
namespace {

using Readings = std::vector<DataChoice>;
using Standing = FoundDataset::Standing;

/// A split in another format than the training data's has its `name` already.
void put_name_first(Value& options, const std::string& format) {
  if (options.find("name") != nullptr) return;
  Value named = Value::map({{"name", Value::string(format)}});
  std::ranges::move(options.children, std::back_inserter(named.children));
  options = std::move(named);
}

Readings ask_data_sets(const FolderListing& listing, const Registry& registry) {
  Readings readings;
  for (const Registry::Entry& entry : registry.entries()) {
    if (!entry.detect) continue;
    try {
      for (FoundDataset& found : entry.detect(listing)) {
        put_name_first(found.train, entry.name);
        if (found.val) put_name_first(*found.val, entry.name);
        if (found.test) put_name_first(*found.test, entry.name);
        readings.push_back({.format = entry.name, .found = std::move(found)});
      }
    } catch (...) {
      rethrow_with_context(concat("dataset '", entry.name, "', looking at ", display_path(listing.root)));
    }
  }
  return readings;
}

bool is_fallback(const DataChoice& reading) {
  return reading.found.standing == Standing::kFallback;
}

/// A format within the folder's only subfolder wins over a fallback for the folder itself, which would take
/// that format's subfolders for something else.
Readings readings_of(const FolderListing& listing, const Registry& registry) {
  Readings outer = ask_data_sets(listing, registry);
  if (!std::ranges::all_of(outer, is_fallback)) return outer;
  const std::optional<FolderListing> subfolder = only_subfolder(listing);
  Readings inner = subfolder ? readings_of(*subfolder, registry) : Readings();
  return inner.empty() ? outer : inner;
}

/// The shortest arguments that leave only this reading.
std::string deciding_arguments(const DataChoice& reading, const Readings& all, const fs::path& path) {
  const auto is_unique = [&](const auto& part) { return std::ranges::count(all, part(reading), part) == 1; };
  const std::string task = " --task " + reading.found.task;
  const std::string format = " --format " + reading.format;
  const std::string own_path = shell_word(display_path(path));
  if (is_unique([](const DataChoice& one) { return one.found.task; })) return own_path + task;
  const std::string unusual_task = reading.found.standing == Standing::kOnRequest ? task : "";
  const bool is_only_one_of_format = std::ranges::all_of(
      all, [&](const DataChoice& one) { return &one == &reading || one.format != reading.format; });
  if (is_only_one_of_format) return own_path + format + unusual_task;
  if (is_unique([](const DataChoice& one) { return one.format + ' ' + one.found.task; }) ||
      reading.found.annotations.empty())
    return own_path + format + task;
  return shell_word(display_path(reading.found.annotations)) + unusual_task;
}

std::string listed(const Readings& readings, const fs::path& path) {
  constexpr size_t kMaxListed = 12;
  std::string text;
  for (size_t i = 0; i < std::min(readings.size(), kMaxListed); ++i) {
    const DataChoice& reading = readings[i];
    text += concat("\n  ", reading.found.task, ", from ", reading.found.description, ": ",
                   deciding_arguments(reading, readings, path));
  }
  if (readings.size() > kMaxListed) text += concat("\n  and ", readings.size() - kMaxListed, " more");
  return text;
}

void require_known_format(const std::string& format, const Registry& registry) {
  std::vector<std::string> formats;
  for (const Registry::Entry& entry : registry.entries()) {
    if (entry.detect) formats.push_back(entry.name);
  }
  if (!format.empty() && std::ranges::count(formats, format) == 0)
    throw InputError(concat("--format: no format is named '", format, "'; ", suggest(format, formats)));
}

/// The folders of such an export could pass for classes, or for images and their masks.
void refuse_unreadable_export(const FolderListing& listing, const Readings& readings) {
  const auto is_by_folders = [](const DataChoice& reading) {
    return is_fallback(reading) || reading.format == "mask_folder";
  };
  if (!std::ranges::all_of(readings, is_by_folders)) return;
  if (const std::optional<std::string> reason = explain_unreadable_export(listing)) throw InputError(*reason);
}

}  // namespace

DataChoice choose_reading(const fs::path& path, const ReadingFlags& flags, const Registry& registry) {
  require_known_format(flags.format, registry);
  const FolderListing listing = list_files(path);
  Readings all = readings_of(listing, registry);
  if (all.empty() || flags.format.empty()) refuse_unreadable_export(listing, all);
  if (all.empty()) throw InputError(explain_unknown_format(listing));

  Readings left = all;
  std::erase_if(left, [&](const DataChoice& reading) {
    const FoundDataset& found = reading.found;
    return (!flags.format.empty() && reading.format != flags.format) ||
           (flags.task.empty() ? found.standing == Standing::kOnRequest : found.task != flags.task);
  });
  if (!std::ranges::all_of(left, is_fallback)) std::erase_if(left, is_fallback);
  if (left.empty()) {
    throw InputError(concat(display_path(path), " has no data", flags.task.empty() ? "" : " for ", flags.task,
                            flags.format.empty() ? "" : " in the format ", flags.format,
                            flags.task.empty() && flags.format.empty() ? " that says what its task is" : "",
                            ". Give the arguments of one of these readings:", listed(all, path)));
  }
  if (left.size() > 1) {
    const std::string asked = flags.task.empty() ? "" : concat(" for ", flags.task);
    throw InputError(concat(display_path(path), " can be read", asked, " in ", left.size(),
                            " ways. Give the arguments of the one that you mean:", listed(left, path)));
  }
  DataChoice choice = std::move(left.front());
  for (const DataChoice& other : all) {
    const std::string& task = other.found.task;
    if (task != choice.found.task && !is_fallback(other) && std::ranges::count(choice.other_tasks, task) == 0)
      choice.other_tasks.push_back(task);
  }
  return choice;
}

}  // namespace dtengine
