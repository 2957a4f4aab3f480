// The one check before a command writes a file whose name a user has chosen.
#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "engine/data/sample_source.h"
#include "engine/experiment/target.h"
#include "engine/util/files.h"

namespace dtengine {

class OutputGuard {
 public:
  enum class Kind : uint8_t {
    kPredictions,
    kDrawing,
    kWeights,
    kOnnx,
    kEmbeddings,
    kPage,
    kTrace,
    kBenchResults
  };

  /// What the command reads.
  void protect(const std::vector<fs::path>& inputs);
  void protect(const SampleSource& source) { sources_.push_back(&source); }

  /// Throws InputError if `out` is an input or a run's own file, by any name; or if it holds something, and
  /// is not an earlier output of this kind.
  void require_free(const fs::path& out, Kind kind) const;

 private:
  bool is_input(const fs::path& file) const;

  std::set<std::pair<uint64_t, uint64_t>> inputs_;
  std::vector<const SampleSource*> sources_;
};

/// Protects the target, and every file that it or the config names.
OutputGuard guard_inputs(const Target& target, const Config& config);

}  // namespace dtengine
