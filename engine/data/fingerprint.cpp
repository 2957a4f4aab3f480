#include "engine/data/fingerprint.h"

#include <ATen/ATen.h>
#include <crc32c/crc32c.h>

#include <algorithm>

#include "engine/util/class_matcher.h"
#include "engine/util/digest.h"
#include "engine/util/files.h"

namespace dtengine {
namespace {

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
      for (const auto& [name, field] : sample.annotations.fields)
        digest.add(crc32c::Crc32c(reinterpret_cast<const char*>(field.values().data()),
                                  field.values().size_bytes()));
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
  const std::vector<SampleFile>& files = source.files();
  const int64_t stride = (std::ssize(files) + kMostRead - 1) / kMostRead;
  Fingerprint print{.labels = source.label_hash(),
                    .images = at::empty({std::ssize(files)}, at::kInt),
                    .classes = std::vector<uint64_t>(source.info().class_names.size())};
  auto* images = print.images.mutable_data_ptr<int32_t>();
  for (int64_t index = 0; index < std::ssize(files); ++index) {
    images[index] = image_digest(source, index, files[index].size, index % stride == 0);
    SampleOrigin origin = source.origin(index);
    origin.digest += origin.size + file_status(origin.annotation_file).value_or(FileStatus()).size;
    const std::string name = relative_name(origin);
    print.annotations += Digest().add(index).add(name).add(origin.digest).value();

    // Summed, so that the samples' order does not matter.
    Digest member;
    member.add(name.empty() ? std::to_string(index) : name.substr(name.rfind('/') + 1))
        .add(files[index].size);
    SampleFacts facts = source.facts(index);
    facts.object_labels.push_back(facts.label);
    for (const int64_t label : facts.object_labels) {
      if (label >= std::ssize(print.classes)) print.classes.resize(label + 1);
      if (label != kNoLabel) print.classes[label] += member.add(origin.digest).value();
    }
  }
  return print;
}

std::string relative_name(const SampleOrigin& origin) {
  return composed(origin.name.empty() ? origin.file.filename().string() : origin.name);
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
    } else if (now.classes[label] != 0) {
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
