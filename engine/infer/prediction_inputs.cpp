#include "engine/infer/prediction_inputs.h"

#include <map>
#include <set>

#include <algorithm>
#include "dtengine/error.h"
#include "dtengine/text.h"
#include "engine/datasets/image_paths.h"
#include "engine/images/drawing.h"

namespace dtengine {
namespace {

fs::path plain_path(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace

PredictionInputs PredictionInputs::from(const std::vector<std::string>& words,
                                        const std::vector<fs::path>& outputs) {
  PredictionInputs inputs;
  const auto widen_root = [&](const fs::path& folder) {
    if (inputs.root.empty()) inputs.root = folder;
    while (!lies_within(folder, inputs.root)) inputs.root = inputs.root.parent_path();
  };
  for (const std::string& word : words) {
    if (is_folder(word)) {
      widen_root(plain_path(word));
      for_each_file(word, [&](const fs::path& file) {
        const bool was_drawn = std::ranges::any_of(outputs, [&](const fs::path& output) {
          return !output.empty() && lies_within(plain_path(file), plain_path(output)) && is_drawing(file);
        });
        if (!was_drawn && is_image_file(file)) inputs.images.push_back(file);
      });
    } else if (word.find('=') != std::string::npos && !file_exists(word)) {
      inputs.overrides.push_back(word);
    } else {
      inputs.images.emplace_back(word);
      if (file_exists(word)) widen_root(plain_path(word).parent_path());
    }
  }
  if (inputs.images.empty()) throw InputError("no image was given; name files, or folders that have some");
  return inputs;
}

std::vector<fs::path> PredictionInputs::mirrored_in(const fs::path& folder) const {
  std::vector<fs::path> names;
  std::set<fs::path> taken;
  std::map<fs::path, int> copies;
  for (const fs::path& image : images) {
    const fs::path inner = file_exists(image) ? plain_path(image).lexically_relative(root) : image.filename();
    const fs::path stem = (folder / inner).replace_extension();
    fs::path name = stem.string() + ".png";
    while (!taken.insert(name).second) name = concat(stem.string(), '-', ++copies[stem] + 1, ".png");
    names.push_back(std::move(name));
  }
  return names;
}

}  // namespace dtengine
