#pragma once

#include <utility>

#include "engine/util/files.h"

namespace dtengine {

/// The names of the files in a run's folder.
class RunFolder {
 public:
  explicit RunFolder(fs::path path) : path_(std::move(path)) {}

  const fs::path& path() const { return path_; }
  fs::path config() const { return path_ / "config.yaml"; }
  fs::path log() const { return path_ / "stdout.log"; }
  fs::path metrics() const { return path_ / "metrics.jsonl"; }
  fs::path result() const { return path_ / "result.json"; }
  fs::path tables() const { return path_ / "tables.json"; }
  fs::path mistakes() const { return path_ / "mistakes.json"; }
  fs::path attempts() const { return path_ / "attempts.json"; }
  fs::path report() const { return path_ / "report.html"; }
  fs::path tensorboard() const { return path_ / "tensorboard"; }
  fs::path bad_samples() const { return path_ / "bad_samples.txt"; }
  fs::path trace() const { return path_ / "trace.json"; }
  fs::path checkpoints() const { return path_ / "checkpoints"; }
  fs::path final_weights() const { return path_ / "final.safetensors"; }
  fs::path best_weights() const { return path_ / "best.safetensors"; }

  /// Creates the folder if need be, and keeps other runs out of it for as long as the result lives. With
  /// `restart`, an earlier run is first moved aside. Throws InputError if the folder is in use, or if it has
  /// files that a run would overwrite and that no run wrote.
  [[nodiscard]] File claim(bool restart) const;

 private:
  fs::path lock_file() const { return path_ / ".lock"; }
  File lock() const;
  void move_aside() const;

  fs::path path_;
};

}  // namespace dtengine
