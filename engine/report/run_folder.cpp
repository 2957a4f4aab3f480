#include "engine/report/run_folder.h"

#include <spdlog/spdlog.h>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

File RunFolder::claim(bool restart) const {
  make_folder(path_);
  // Copying a folder with a shell's * leaves the lock file behind.
  const bool holds_a_run = fs::exists(lock_file()) || (fs::exists(config()) && fs::exists(metrics()));
  if (!holds_a_run) {
    for (const fs::path& file : {config(), log(), metrics(), result(), tables(), mistakes(), attempts(),
                                 report(), final_weights(), best_weights()}) {
      if (!fs::exists(file)) continue;
      throw InputError(concat(display_path(path_), " is not a run's folder, and a run would overwrite ",
                              display_path(file), "; set output_dir to a new folder"));
    }
  }
  File held = lock();
  if (restart && holds_a_run) {
    move_aside();
    held = lock();
  }
  make_folder(checkpoints());
  return held;
}

File RunFolder::lock() const {
  try {
    File file = File::open_to_append(lock_file());
    if (file.try_lock()) return file;
  } catch (const Error& error) {
    throw InputError(concat(error.what(), "; set output_dir to a folder that you can write to"));
  }
  throw InputError(display_path(path_) +
                   " is in use by another dtengine; wait for it, or set output_dir to another folder");
}

void RunFolder::move_aside() const {
  const fs::path folder = fs::canonical(path_);  // If it is a link, the new run belongs on the same disk.
  fs::path aside;
  for (int number = 1; aside.empty() || fs::exists(fs::symlink_status(aside)); ++number) {
    aside = concat(folder.string(), ".old", number);
  }
  std::error_code error;
  fs::rename(folder, aside, error);
  if (error) {
    throw InputError(concat("cannot move ", display_path(folder), " aside: ", error.message(),
                            "; set output_dir to a new folder"));
  }
  make_folder(folder);
  spdlog::info("moved the earlier run to {}", display_path(aside));
}

}  // namespace dtengine
