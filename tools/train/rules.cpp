#include "tools/train/rules.h"

#include <algorithm>
#include <cmath>

#include "engine/config/compose.h"

namespace dtengine {
namespace {

bool meets(double number, const Condition& condition) {
  return number >= condition.at_least.value_or(-INFINITY) && number < condition.below.value_or(INFINITY);
}

bool meets(const std::string& text, const Condition& condition) {
  return (condition.is.empty() || std::ranges::count(condition.is, text) > 0) &&
         std::ranges::count(condition.is_not, text) == 0;
}

}  // namespace

void Condition::declare(Schema& schema) {
  schema.add("at_least", at_least, "least value of a numeric fact");
  schema.add("below", below, "value that a numeric fact is below");
  schema.add("is", is, "values of which a textual fact has one");
  schema.add("is_not", is_not, "values of which a textual fact has none");
}

void SizeRule::declare(Schema& schema) {
  schema.add("side", side, "root of the area to which larger images are reduced").required().above(0);
  schema.add("min_side", min_side, "root of the area to which smaller images are enlarged").at_least(0);
  schema.add("min_object_side", min_object_side, "side in pixels that small objects should have").at_least(0);
  schema.add("max_side", max_side, "limit of the side that small objects can ask for; by default, `side`");
  schema.add("multiple", multiple, "number that the height and the width are multiples of").at_least(1);
  schema
      .add("shape", shape,
           "shape of the size: the images' usual shape, a square, or one that encloses nearly all their "
           "shapes")
      .one_of({"usual", "square", "enclosing"});
  schema.add("crop", crop, "whether the size is that of a crop, which leaves the images at their own scale");
}

Size SizeRule::size_for(const DataFacts& data) const {
  const double stored = mean_side(data.usual_size);
  double chosen = std::max(std::min(stored, side), min_side);
  if (data.small_object_side > 0) {
    const double wanted = stored * min_object_side / data.small_object_side;
    chosen = std::max(chosen, std::min(wanted, max_side.value_or(side)));
  }
  const bool is_square = shape == "square";
  const Size outline = shape == "enclosing" ? data.enclosing_size : data.usual_size;
  const auto rounded = [&](int length) {
    const double scaled = is_square ? chosen : length * chosen / stored;
    return std::max(static_cast<int>(std::lround(scaled / multiple)), 1) * multiple;
  };
  return {.height = rounded(outline.height), .width = rounded(outline.width)};
}

void LengthRule::declare(Schema& schema) {
  schema.add("epochs", epochs, "usual number of epochs").required().above(0);
  schema.add("min_steps", min_steps, "least number of steps, for a small data set").at_least(1);
  schema.add("max_steps", max_steps, "greatest number of steps, for a large data set").at_least(1);
  schema.add("min_epochs", min_epochs, "least number of epochs, which wins over `max_steps`").at_least(0);
}

Length LengthRule::length_for(int64_t steps_per_epoch) const {
  const int64_t usual = Length::epochs(epochs).in_steps(steps_per_epoch);
  const int64_t steps = std::max(std::min(usual, max_steps.value_or(usual)), min_steps);
  if (steps < Length::epochs(min_epochs).in_steps(steps_per_epoch)) return Length::epochs(min_epochs);
  return steps == usual ? Length::epochs(epochs) : Length::steps(static_cast<double>(steps));
}

void Rule::declare(Schema& schema) {
  schema.add("when", when, "conditions that must all hold, by the name of a fact");
  schema.add("because", because, "sentence that tells the user what the rule does, and why");
  schema.add("size", size, "rule for data.size");
  schema.add("length", length, "rule for train.length");
  schema.add("set", set, "config keys to set");
}

bool Rule::holds(const Facts& facts) const {
  for (const auto& [name, condition] : when) {
    const auto fact = facts.find(name);
    const bool is_about_numbers = condition.at_least || condition.below;
    if (fact == facts.end() || std::holds_alternative<double>(fact->second) != is_about_numbers) {
      throw InputError(concat("a rule for recipes asks about '", name, "', which is no ",
                              is_about_numbers ? "numeric" : "textual", " fact"));
    }
  }
  return std::ranges::all_of(when, [&](const auto& entry) {
    return std::visit([&](const auto& fact) { return meets(fact, entry.second); }, facts.at(entry.first));
  });
}

void RecipeRule::declare(Schema& schema) {
  schema.add("recipe", recipe, "config file of the recipe").required();
  Rule::declare(schema);
  schema.add("adjustments", adjustments, "rules that each change the recipe if they hold, in order");
}

void Rules::declare(Schema& schema) {
  schema.add("pretrained", pretrained, "weights that a name after --model stands for");
  schema.add("recipes", recipes, "rules of which the first that holds chooses the recipe").required();
}

Rules Rules::read(const std::filesystem::path& file) {
  Problems problems;
  const Registry nothing;
  const Value tree = load_config_file(file, problems);
  Rules rules;
  read_option(tree, rules, {.problems = problems, .registry = nothing, .place = tree.place});
  problems.throw_if_any();
  return rules;
}

}  // namespace dtengine
