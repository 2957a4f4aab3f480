// Benchmark results and baselines, in the layout of NVIDIA's files: `metrics` by ranks, then batch size.
#pragma once

#include <optional>

#include "engine/util/files.h"
#include "engine/util/json.h"

namespace dtengine {

struct BenchCell {
  int ranks = 1;
  int batch_size = 1;  ///< For each rank.
};

class BenchResults {
 public:
  static constexpr const char* kSpeed = "images_per_second";

  BenchResults();
  /// Throws InputError unless the file has the layout.
  static BenchResults read(const fs::path& path);
  /// The same, but a missing or empty file has no results yet.
  static BenchResults read_or_start(const fs::path& path);

  /// Adds a cell to the file, which other processes may be adding to as well. The rest of it is kept.
  static void merge_into(const fs::path& path, BenchCell cell, const Json& metrics);

  void set(BenchCell cell, const Json& metrics);
  /// Throws InputError if it has none for the cell.
  double speed(BenchCell cell) const;
  const Json& json() const { return json_; }

 private:
  Json json_;
  fs::path path_;
};

}  // namespace dtengine
