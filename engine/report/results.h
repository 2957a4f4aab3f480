// What several runs say together.
#pragma once

#include <map>

#include "engine/report/run_record.h"

namespace dtengine {

inline constexpr const char* kNoSetting = "-";

/// For each key of the configs, the versions and the hardware in which runs differ, each one's value.
std::map<std::string, std::vector<std::string>> differing_settings(const Runs& runs);

/// Runs that differ in their fold or their seeds, and otherwise only in free keys.
using RunGroup = std::vector<const RunRecord*>;
std::vector<RunGroup> groups_of(const Runs& runs);

/// For each score of the finished runs: `mean`, the sample's `std`, `min`, `max`, and the number of `runs`.
Json spreads_of(const RunGroup& group);

/// From all of their validation images, likeliest first. An image that several runs doubt has their mean
/// `label_score`.
Json label_errors_of(const RunGroup& group);

/// What `report --json` prints.
Json results_json(const Runs& runs);

}  // namespace dtengine
