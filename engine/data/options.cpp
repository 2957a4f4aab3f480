#include "engine/data/options.h"

#include <algorithm>

namespace dtengine {

void OptionType<Background>::read(const Value& value, Background& field, const Reading& reading) {
  field.color.reset();
  if (value.text == "none") return;
  std::vector<int> levels;
  OptionType<std::vector<int>>::read(value, levels, reading);
  if ((levels.size() != 1 && levels.size() != 3) || std::ranges::min(levels) < 0 ||
      std::ranges::max(levels) > UINT8_MAX)
    throw InputError("expected none, or one or three levels from 0 to 255; got " + value.summary());
  Color& color = field.color.emplace();
  for (size_t c = 0; c < color.size(); ++c) color.at(c) = levels[c % levels.size()];
}

Value OptionType<Background>::write(const Background& field) {
  return field.color ? OptionType<std::vector<int>>::write({field.color->begin(), field.color->end()})
                     : Value::string("none");
}

PixelRules DataOptions::pixel_rules() const {
  return {.background = background.color,
          .range = pixel_range.size() == 2 ? std::optional(LevelRange{pixel_range[0], pixel_range[1]})
                                           : std::nullopt};
}

}  // namespace dtengine
