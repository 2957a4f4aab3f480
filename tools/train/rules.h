// The rules of configs/recipes/rules.yaml, which choose a recipe and fit it to the data.
#pragma once

#include <map>
#include <variant>

#include "dtengine/options.h"
#include "tools/train/data_facts.h"

namespace dtengine {

/// What a rule's `when` can ask about, by name.
using Facts = std::map<std::string, std::variant<double, std::string>>;

struct Condition {
  std::optional<double> at_least;
  std::optional<double> below;
  std::vector<std::string> is;
  std::vector<std::string> is_not;

  void declare(Schema& schema);
};

struct SizeRule {
  double side = 0;
  double min_side = 0;
  std::optional<double> max_side;
  double min_object_side = 0;
  int multiple = 1;
  std::string shape = "usual";
  bool crop = false;

  void declare(Schema& schema);
  Size size_for(const DataFacts& data) const;
};

struct LengthRule {
  double epochs = 0;
  int64_t min_steps = 1;
  std::optional<int64_t> max_steps;
  double min_epochs = 0;

  void declare(Schema& schema);
  Length length_for(int64_t steps_per_epoch) const;
};

/// Config keys with their values. A key may be dotted, as an override's is.
struct Settings {
  Value entries = Value::map();
};

template <>
struct OptionType<Settings> {
  static std::string name() { return "map"; }
  static void read(const Value& value, Settings& field, const Reading& /*reading*/) { field.entries = value; }
  static Value write(const Settings& field) { return field.entries; }
};

struct Rule {
  std::map<std::string, Condition> when;
  std::string because;
  std::optional<SizeRule> size;
  std::optional<LengthRule> length;
  Settings set;

  void declare(Schema& schema);
  /// Throws InputError if a condition names no fact.
  bool holds(const Facts& facts) const;
};

struct RecipeRule : Rule {
  std::filesystem::path recipe;
  std::vector<Rule> adjustments;

  void declare(Schema& schema);
};

struct Rules {
  std::map<std::string, std::string> pretrained;
  std::vector<RecipeRule> recipes;

  void declare(Schema& schema);
  /// Throws InputError.
  static Rules read(const std::filesystem::path& file);
};

}  // namespace dtengine
