#pragma once

#include <set>
#include <string>
#include <vector>

#include "dtengine/io/json.h"
#include "engine/runlog/run_folder.h"

namespace dtengine {

/// The dotted keys that cannot change what a run learns, such as `threads`.
using FreeKeys = std::set<std::string>;

/// What a run's folder says. The run may be going on, so all but the config may be missing.
struct RunRecord {
  std::string name;
  std::string config;  ///< With paths that are relative to the folder, since reports are passed on.
  /// Its dotted keys that have a value, but for `output_dir`.
  std::vector<std::pair<std::string, std::string>> settings;
  std::set<std::string> sections;  ///< The config's top-level keys.
  std::string recipe;       ///< Equal for runs that differ only in their fold, their seeds or free keys.
  std::string trial;        ///< The run's fold and seeds.
  std::vector<Json> lines;  ///< Of metrics.jsonl.
  Json attempts = Json::array();
  Json result = Json::object();
  Json tables = Json::object();
  Json mistakes = Json::object();
  Json training_samples = Json::object();

  /// Throws InputError if the folder is not a run's.
  static RunRecord read(const RunFolder& folder, const FreeKeys& free_keys = {});

  /// Whether running it again would add nothing.
  bool has_finished() const;
  /// Of the latest attempt.
  Json fact(const char* key, const Json& otherwise) const;
  /// The last line of a phase, or an empty object.
  Json last_line(const char* phase) const;
  /// The line of the evaluation at `step`, or of the latest one if `step` is null. It may be an empty object.
  Json evaluation_at(const Json& step) const;
  /// For a label in `mistakes`.
  std::string class_name(int64_t label) const;
  /// The evaluation's scores, without those that are details.
  std::vector<std::string> main_scores() const;
  /// Whether that key of a `val` line is a metric's score, and not a callback's scalar or the line's
  /// position.
  bool is_score(const std::string& key) const;
};

using Runs = std::vector<RunRecord>;

/// They go by their folders' names, unless two share one.
Runs read_runs(const std::vector<RunFolder>& folders, const FreeKeys& free_keys = {});

/// For a value that is not of the type that a run writes.
[[noreturn]] void throw_changed_json(const Json::exception& error);

/// Of an absolute path, its last two parts: as a rule, a sample's class and file.
std::string short_path(const std::string& name);

/// NaN for anything but a number.
double number_in(const Json& value);
double number_in(const Json& object, const std::string& key);

/// Those of `more` that `names` lacks go at its end.
void add_new_names(std::vector<std::string>& names, const std::vector<std::string>& more);

}  // namespace dtengine
