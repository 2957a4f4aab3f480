#pragma once

#include <map>

#include "tests/support/ranks_fixture.h"

namespace dtengine::test {

/// The scratch folder also has `photos.yaml`, with which the tiny model learns in 12 steps to tell the images
/// of data/train/{blue,green,red} apart, and is scored on data/val.
class Photos : public RanksFixture {
 protected:
  Photos();

  /// Mostly of one of the three channels, with noise that depends on `seed`.
  static std::string photo(int channel, uint64_t seed);

  Outcome train(const std::string& name, const Arguments& more = {},
                const Environment& environment = {}) const;
  /// As far as the checkpoint of step 4.
  void train_and_kill(const std::string& name, const Arguments& more = {}) const;
  /// The `metrics` of `dtengine eval ARGUMENTS`.
  Json scores(const Arguments& arguments) const;
  /// That `eval` gives each score in the run's result.json.
  void expect_true_scores(const std::string& name) const;

  void move(const fs::path& from, const fs::path& to) const;
  void copy(const fs::path& from, const fs::path& to) const;
  void rename_class(const std::string& from, const std::string& to) const;
  /// Every file in and below `folder`, by its path from there.
  std::map<fs::path, std::string> contents(const fs::path& folder) const;
};

}  // namespace dtengine::test
