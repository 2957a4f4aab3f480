#include "engine/data/fingerprint.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <crc32c/crc32c.h>

#include <algorithm>
#include <mutex>

#include "engine/util/class_matcher.h"
#include "engine/util/digest.h"
#include "engine/util/files.h"

namespace dtengine {
namespace {

/// Only generators have more, and a checkpoint has four bytes for each.
constexpr int64_t kMostSamples = int64_t{1} << 25U;
constexpr int64_t kMostRead = 256;
constexpr uint64_t kLargestFileRead = 4U << 20U;

Bytes bytes_of(const StoredSample& sample) {
  const auto* file = std::get_if<EncodedImage>(&sample.image);
  return file != nullptr ? Bytes(*file) : Bytes(std::get<Image>(sample.image).bytes());
}

int32_t image_digest(const SampleSource& source, int64_t index, uint64_t file_size, bool reads) {
  Digest digest;
  digest.add(file_size);
  if (reads && file_size <= kLargestFileRead) {
    try {
      const StoredSample sample = source.stored(index);
      const Bytes bytes = bytes_of(sample);
      if (bytes.empty()) return Fingerprint::kNoImage;
      digest.add(crc32c::Crc32c(bytes.data(), bytes.size()));
      for (const Object& object : sample.annotations.objects) digest.add(object.box);
    } catch (const Error&) {
      return Fingerprint::kNoImage;  // It is reported when its turn comes.
    }
  } else if (file_size == 0) {
    return Fingerprint::kNoImage;
  }
  return static_cast<int32_t>(digest.value() | 1U);
}

}  // namespace

Fingerprint take_fingerprint(const SampleSource& source) {
  const int64_t count = std::min(source.info().size, kMostSamples);
  const int64_t stride = (count + kMostRead - 1) / kMostRead;
  Fingerprint print{.labels = source.label_hash(), .images = at::empty({count}, at::kInt)};
  auto* images = print.images.mutable_data_ptr<int32_t>();

  // Hashes are summed, so that the threads' order does not matter.
  std::mutex mutex;
  at::parallel_for(0, count, kMostRead, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) {
      const SampleOrigin origin = source.origin(index);
      const std::string name = composed(origin.name.empty() ? origin.file.filename().string() : origin.name);
      std::error_code absent;
      const uint64_t size = origin.file.empty() ? 0 : fs::file_size(origin.file, absent);
      images[index] = image_digest(source, index, absent ? 0 : size, index % stride == 0);

      SampleFacts facts = source.facts(index);
      facts.object_labels.push_back(facts.label);
      Digest member;
      member.add(name.empty() ? std::to_string(index) : fs::path(name).filename().string())
          .add(absent ? 0 : size);
      const std::scoped_lock lock(mutex);
      print.annotations += Digest().add(index).add(name).add(origin.digest).value();
      for (const int64_t label : facts.object_labels) {
        if (label >= std::ssize(print.classes)) print.classes.resize(label + 1);
        if (label != kNoLabel) print.classes[label] += member.add(origin.digest).value();
      }
    }
  });
  print.classes.resize(std::max(print.classes.size(), source.info().class_names.size()));
  return print;
}

std::vector<std::string> follow_classes(const SampleSource& source, const std::vector<std::string>& names,
                                        const Fingerprint& trained_on) {
  const std::vector<std::string>& present = source.info().class_names;
  std::vector<std::optional<std::string>> followed(names.size());
  std::vector<size_t> unknown;
  const ClassMatcher matcher(names);
  for (size_t label = 0; label < present.size(); ++label) {
    const std::optional<int64_t> row = matcher.find(present[label]);
    if (row && !followed[*row]) {
      followed[*row] = present[label];
    } else {
      unknown.push_back(label);
    }
  }

  std::vector<std::string> added;
  const Fingerprint now = unknown.empty() ? Fingerprint() : take_fingerprint(source);
  for (const size_t label : unknown) {
    size_t row = 0;
    const size_t rows = std::min(names.size(), trained_on.classes.size());
    while (row < rows && (followed[row] || trained_on.classes[row] != now.classes[label])) ++row;
    if (row < rows) {
      followed[row] = present[label];
    } else {
      added.push_back(present[label]);
    }
  }

  std::vector<std::string> gone;
  std::vector<std::string> ordered;
  for (size_t row = 0; row < names.size(); ++row) {
    if (!followed[row]) gone.push_back(names[row]);
    ordered.push_back(followed[row].value_or(""));
  }
  if (added.empty() && gone.empty()) return ordered;
  throw InputError(concat("its classes are not those that the run was trained on",
                          added.empty() ? "" : "; new: " + join(added, 8),
                          gone.empty() ? "" : "; gone: " + join(gone, 8),
                          ". To keep what was learnt for the others, start a run in another output_dir with "
                          "weights=<this run's folder>; or start again with --restart"));
}

}  // namespace dtengine
