// From the labels of a list, as they are spelt, to classes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dtengine {

/// In any usual spelling: "3", "3,0", "03", "3.0e+00", "tensor(3)".
std::optional<double> label_number(std::string_view text);

struct SeenLabel {
  std::string text;
  int64_t line = 0;   ///< Where it first stands.
  std::string place;  ///< Instead, where there are no lines.
};

struct LabelRules {
  std::vector<std::string> classes;  ///< In order, if anything names them.
  std::optional<int> first_label;
  std::optional<int> num_classes;
  bool are_separated = false;  ///< So none can be several in one.
};

struct ListClasses {
  std::vector<std::string> names;
  std::vector<int32_t> labels;     ///< For each that was seen.
  std::optional<int> first_label;  ///< If the labels are positions.
};

std::vector<std::string> split_labels(std::string_view text, std::string_view separator);

/// Throws an InputError, with the line, for a label that is no class.
ListClasses classes_of(const std::vector<SeenLabel>& seen, const LabelRules& rules);

}  // namespace dtengine
