#include "engine/model/weights_source.h"

#include <algorithm>
#include <array>
#include <set>

#include "dtengine/error.h"
#include "engine/checkpoint/store.h"
#include "engine/checkpoint/torch_file.h"
#include "engine/config/stored.h"
#include "engine/download/fetch.h"
#include "engine/model/hub_config.h"

namespace dtengine {
namespace {

constexpr size_t kSignatureLength = 32;
constexpr std::array kHubNames = {"model.safetensors", "pytorch_model.bin"};

bool looks_like_safetensors(Bytes start) {
  return start.size() > 8 && start[7] == 0 && start[8] == '{';
}

/// By its start first, so that a huge file of another kind is not read.
TensorFile read_either(const fs::path& path) {
  const std::vector<uint8_t> start = read_start(path, kSignatureLength);
  if (is_torch_file(start)) return parse_torch_file(read_bytes(path));
  if (as_text(start).starts_with("version https://git-lfs"))
    throw InputError("it is not a safetensors file but a Git LFS pointer; run `git lfs pull`");
  if (start.size() > 8 && !looks_like_safetensors(start))
    throw InputError("it is not a safetensors file, nor one that torch.save wrote");
  return parse_safetensors(read_bytes(path));
}

template <class Read>
SavedWeights naming(const std::string& source, const Read& read) {
  try {
    return SavedWeights::from_file(read());
  } catch (...) {
    rethrow_with_context(source);
  }
}

void describe_foreign(SavedWeights& weights, const std::string& name,
                      const std::function<fs::path(const std::string&)>& beside) {
  if (!weights.is_foreign()) return;
  weights.origin.name = name;
  try {
    add_hub_config(weights, [&](const std::string& file) { return read_json_if_whole(beside(file)); });
  } catch (...) {
    rethrow_with_context(name);
  }
}

/// A file, a run's folder, or a folder as the Hub has it.
SavedWeights open_local(fs::path path) {
  for (const char* name : kHubNames) {
    if (file_exists(path / name) && !is_stored_config(RunFolder(path).config())) path /= name;
  }
  if (is_folder(path)) return weights_of_run(RunFolder(path), /*best=*/false);
  SavedWeights weights = read_weights_file(path);
  // Any other file merely happens to share its folder with a config.
  const bool is_from_hub = std::ranges::count(kHubNames, path.filename().string()) > 0;
  describe_foreign(weights, path.filename(), [&](const std::string& name) {
    return is_from_hub ? path.parent_path() / name : fs::path();
  });
  return weights;
}

}  // namespace

bool is_hub_folder(const fs::path& path) {
  return !file_exists(RunFolder(path).config()) &&
         std::ranges::any_of(kHubNames, [&](const char* name) { return file_exists(path / name); });
}

bool starts_like_weights(Bytes start) {
  // A config in UTF-16 can have a zero and a brace in those places, but not four zeros.
  return is_torch_file(start) || (looks_like_safetensors(start) && number_at(start, 4, 4) == 0);
}

bool is_weights_file(const fs::path& path) {
  static const std::set<std::string> kExtensions = {".safetensors", ".pt", ".pth"};
  return kExtensions.contains(lower_case(path.extension().string())) ||
         starts_like_weights(read_start(path, kSignatureLength));
}

SavedWeights read_weights_file(const fs::path& path) {
  File::open_to_read(path);  // Its errors name the file already.
  return naming(display_path(path), [&] { return read_either(path); });
}

SavedWeights weights_of_run(const RunFolder& folder, bool best) {
  if (!fs::exists(folder.config())) {
    throw InputError(display_path(folder.path()) +
                     " is not a run's folder: it has no config.yaml; give one such as runs/NAME");
  }
  const fs::path file = best ? folder.best_weights() : folder.final_weights();
  if (fs::exists(file)) return read_weights_file(file);
  if (best)
    throw InputError(display_path(folder.path()) +
                     " has no best weights, as it has not been evaluated; leave out --best");
  const auto checkpoint = CheckpointStore(folder.checkpoints()).load_newest();
  if (!checkpoint)
    throw InputError(display_path(folder.path()) + " has no weights yet; wait for its first checkpoint");
  return naming(display_path(checkpoint->path), [&] { return checkpoint->content; });
}

SavedWeights open_weights(const Location& location) {
  if (!location.is_address()) return open_local(location.text);
  const std::string shown = public_address(location.text);
  SavedWeights weights = naming(shown, [&] {
    const fs::path copy = fetch_weights(location.text, &read_either);
    try {
      return read_either(copy);
    } catch (const InputError& error) {
      throw InputError(concat(error.what(), "; remove its copy, ", fs::canonical(copy).string(),
                              ", to download it again"));
    }
  });
  describe_foreign(weights, shown, [&](const std::string& name) {
    return fetch_beside(location.text, name).value_or(fs::path());
  });
  return weights;
}

void write_weights_file(const fs::path& path, const SavedWeights& weights) {
  make_folder(fs::absolute(path).parent_path());
  if (lower_case(path.extension().string()) == ".safetensors")
    return write_safetensors(path, weights.to_file());
  write_atomically(path, torch_file_bytes(weights.to_file()));
}

}  // namespace dtengine
