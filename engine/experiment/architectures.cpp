#include "engine/experiment/architectures.h"

#include <algorithm>

#include "engine/config/option_text.h"

namespace dtengine {

Value model_of_architecture(const WeightsOrigin& origin, const Registry& registry,
                            const std::string& model_name) {
  for (const Registry::Entry& entry : registry.entries()) {
    if (!entry.architectures || (!model_name.empty() && entry.name != model_name)) continue;
    const Architectures known = entry.architectures(origin);
    if (!known.contains(origin.architecture)) continue;
    Value model = Value::map({{"name", Value::string(entry.name)}});
    for (const auto& [option, text] : known.at(origin.architecture))
      model.set(option, value_of_option_text(text, "the weights' config"));
    return model;
  }
  return {};
}

std::vector<std::string> nearest_architectures(const WeightsOrigin& origin, const Registry& registry) {
  const std::string& name = origin.architecture;
  const auto shared = [&](const std::string& other) {
    return std::ranges::mismatch(name, other).in1 - name.begin();
  };
  std::vector<std::string> all;
  std::vector<std::string> firsts;
  for (const Registry::Entry& entry : registry.entries()) {
    const Architectures known = entry.architectures ? entry.architectures(origin) : Architectures();
    if (!known.empty()) firsts.push_back(known.begin()->first);
    for (const auto& [other, options] : known) all.push_back(other);
  }
  ptrdiff_t longest = 3;
  for (const std::string& other : all) longest = std::max(longest, shared(other));
  std::erase_if(all, [&](const std::string& other) { return shared(other) < longest; });
  return all.empty() ? firsts : all;
}

}  // namespace dtengine
