#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "dtengine/error.h"
#include "dtengine/text.h"

namespace dtengine {

/// A map that keeps its keys' order would take quadratic time for thousands of class names.
using HubJson = nlohmann::json;

/// A string without its quotes, and any other value as JSON.
inline std::string hub_text(const HubJson& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// A map in one of the Hub's config files. A key whose value is null, [] or {} counts as absent. Every error
/// is an InputError that names the file, the key and the value.
class HubKeys {
 public:
  /// `map` may be null. `prefix` is the dotted path to it within the file.
  HubKeys(std::string file, HubJson map, std::string prefix = {})
      : file_(std::move(file)), map_(std::move(map)), prefix_(std::move(prefix)) {}

  const HubJson& all() const { return map_; }
  bool has(const std::string& key) const { return map_.contains(key) && !map_.at(key).empty(); }

  void set(const std::string& key, HubJson value) { map_[key] = std::move(value); }

  template <class T>
  T get(const std::string& key, const T& otherwise) const {
    try {
      return has(key) ? map_.at(key).get<T>() : otherwise;
    } catch (const HubJson::exception&) {
      refuse(key, concat("has the wrong type (", map_.at(key).type_name(), ")"));
    }
  }

  double number(const std::string& key, double otherwise, double least, double most) const {
    const double value = get(key, otherwise);
    if (value < least || value > most)
      refuse(key, concat("is not between ", number_text(least), " and ", number_text(most)));
    return value;
  }

  HubKeys inner(const std::string& key) const {
    if (has(key) && !map_.at(key).is_object()) refuse(key, "is not a map");
    return {file_, has(key) ? map_.at(key) : HubJson(), prefix_ + key + '.'};
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& why = "is not supported") const {
    constexpr size_t kLongestShown = 80;
    const std::string value = map_.contains(key) ? hub_text(map_.at(key)) : "null";
    throw InputError(concat(file_, " has ", prefix_, key, ": ", value.substr(0, kLongestShown),
                            value.size() > kLongestShown ? "..." : "", ", which ", why));
  }

 private:
  std::string file_;
  HubJson map_;
  std::string prefix_;
};

}  // namespace dtengine
