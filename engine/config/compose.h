// Builds one tree from a config file, the files it is based on, and the command line.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "dtengine/value.h"

namespace dtengine {

/// The file merged over its bases. Throws InputError if one of them cannot be read or parsed, or if they
/// form a cycle, since what is missing from the rest is then anyone's guess.
Value load_config_file(const std::filesystem::path& path, Problems& problems);

/// Applies each "key.path=value". A number in the path is an index into a list.
void apply_overrides(Value& root, std::vector<std::string> overrides, Problems& problems);

/// Replaces ${NAME} with the environment variable, and $${ with ${.
void expand_variables(Value& root, Problems& problems);

/// Where the dotted `key` was written, or else the nearest map around it.
Place place_of(const Value& root, const std::string& key);

}  // namespace dtengine
