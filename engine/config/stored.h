// The configs that dtengine writes: a run's config.yaml, and those in checkpoints and weights files. They
// have a version, so that keys and defaults can change while they keep their meaning.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "dtengine/value.h"

namespace dtengine {

/// As YAML, with the version first.
std::string stored_text(const Value& resolved);

/// Whether any version of dtengine wrote this file as a run's config.
bool is_stored_config(const std::filesystem::path& file);
bool has_version(const Value& config);

/// Takes the version out, and rewrites the rest to mean today what it meant then. A config that a user wrote
/// never goes through this. Throws InputError if a later dtengine stored it.
void upgrade(Value& stored);

/// Parses and upgrades.
Value parse_stored(const std::string& text, const Place& place, Problems& problems);

/// For a run that is now in `folder`: that becomes its output_dir, and paths follow what has moved with it.
/// Returns the new paths whose originals are still there too.
std::vector<std::string> relocate(Value& stored, const std::filesystem::path& folder);

/// In a resolved config, paths are the strings that are absolute.
bool is_stored_path(const Value& value);
std::vector<std::filesystem::path> paths_in(const Value& resolved);

/// Strips each address of its user, password and query.
void remove_secrets(Value& config);

}  // namespace dtengine
