#include "engine/experiment/output_guard.h"

#include "engine/config/stored.h"
#include "engine/images/drawing.h"
#include "engine/images/file_kinds.h"
#include "engine/model/weights_source.h"

namespace dtengine {
namespace {

using Kind = OutputGuard::Kind;

bool are_our_weights(const fs::path& file) try {
  return !read_weights_file(file).is_foreign();
} catch (const InputError&) {
  return false;
}

/// By the columns that the built-in tasks give. A list of labels may start in much the same way.
bool is_our_csv(std::string_view text) {
  constexpr std::array kStarts = {"image,label,prediction,score,label_score\n",
                                  "image,labels,predictions,label_score,",
                                  "image,name,score,left,top,right,bottom", "image,name,share\n"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return text.starts_with(start); });
}

/// Besides an earlier output, that is a placeholder: a short file with the output's ending that is not of its
/// format.
bool may_replace(const fs::path& file, Kind kind) {
  constexpr size_t kBytesToLookAt = 4096;
  const std::vector<uint8_t> start = read_start(file, kBytesToLookAt);
  const std::string_view text = as_text(start);
  const std::string ending = lower_case(file.extension().string());
  const bool is_placeholder =
      text.size() < kBytesToLookAt && text.find_first_of("{[<") == std::string_view::npos;
  if (text.empty()) return true;
  switch (kind) {
    case Kind::kPredictions:
      return text.starts_with("[\n{\"image") || text == "[\n]\n" || (is_placeholder && ending == ".json") ||
             is_our_csv(text);
    case Kind::kOnnx:  // The producer's name follows the format's version.
      return text.substr(1).starts_with(
                 "\x08\x12\x08"
                 "dtengine") ||
             (is_placeholder && text.front() != '\x08');
    case Kind::kEmbeddings:  // NumPy ends its own header with a comma.
      return (text.starts_with("\x93NUMPY") && text.substr(0, 128).find(")} ") != std::string_view::npos) ||
             is_placeholder;
    case Kind::kDrawing:
      return is_drawing(file) || (is_placeholder && image_format(start).empty());
    case Kind::kWeights:
      return starts_like_weights(start) ? are_our_weights(file) : is_placeholder;
    case Kind::kPage:
      return text.find(" - dtengine</title>") != std::string_view::npos || is_placeholder;
    case Kind::kTrace:
      return text.starts_with(R"({"traceEvents":[{"name":)") || is_placeholder;
    case Kind::kBenchResults:
      return true;  // Results are added to it, once it has been read as such a file.
  }
  return false;
}

}  // namespace

void OutputGuard::protect(const std::vector<fs::path>& inputs) {
  for (const fs::path& input : inputs) {
    if (const auto identity = File::identity(input)) inputs_.insert(*identity);
  }
}

void OutputGuard::require_free(const fs::path& out, Kind kind) const {
  const auto refuse = [&](const char* what) {
    throw InputError(concat(display_path(out), ' ', what, "; choose another name"));
  };
  if (is_folder(out)) refuse("is a folder");
  std::error_code ignored;
  const fs::path given = fs::absolute(out);
  // As written, with the links in its folder followed, and with all links followed.
  for (const fs::path& name :
       {given.lexically_normal(), fs::weakly_canonical(given.parent_path(), ignored) / given.filename(),
        fs::weakly_canonical(given, ignored)}) {
    if (RunFolder::belongs_to_a_run(name)) refuse("is a run's own file, which would be lost");
  }
  if (!fs::is_regular_file(out, ignored)) return;
  if (is_input(out)) refuse("is one of the command's inputs, which would be lost");
  if (!may_replace(out, kind))
    refuse("is not an earlier output of this command, and would be lost. Remove it first if you mean that");
}

bool OutputGuard::is_input(const fs::path& file) const {
  const auto identity = File::identity(file);
  for (const SampleSource* source : sources_) {
    for (int64_t index = 0; index < source->info().size; ++index) {
      const fs::path sample = source->origin(index).file;
      if (sample.empty()) break;
      if (File::identity(sample) == identity) return true;
    }
  }
  return identity && inputs_.contains(*identity);
}

OutputGuard guard_inputs(const Target& target, const Config& config) {
  OutputGuard guard;
  guard.protect(target.files);
  guard.protect(paths_in(config.resolved()));
  return guard;
}

}  // namespace dtengine
