#include "engine/data/fingerprint.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <numeric>

#include "dtengine/io/class_matcher.h"
#include "dtengine/io/digest.h"
#include "dtengine/io/files.h"
#include "engine/data/content_hash.h"

namespace dtengine {
namespace {

constexpr int64_t kMaxRead = 256;
constexpr uint64_t kLargestFileRead = 4U << 20U;

/// `digest` has what is known of the sample without `reads`, which adds the sample as the data set gives it.
int32_t image_digest(const SampleSource& source, int64_t index, Digest digest, uint64_t file_size,
                     bool reads) {
  if (reads && file_size <= kLargestFileRead) {
    try {
      const StoredSample sample = source.stored(index);
      const Bytes bytes = image_bytes(sample);
      if (bytes.empty()) return Fingerprint::kNoImage;
      digest.add(crc32c::Crc32c(bytes.data(), bytes.size()));
      for (const Object& object : sample.annotations.objects) digest.add(object.box);
      for (const auto& [name, field] : sample.annotations.fields) {
        uint32_t checksum = 0;
        field.for_each_part([&](int64_t /*first*/, std::span<const float> part) {
          checksum =
              crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(part.data()), part.size_bytes());
        });
        digest.add(checksum);
      }
    } catch (const Error&) {
      return Fingerprint::kNoImage;  // It is reported when its turn comes.
    }
  } else if (file_size == 0) {
    return Fingerprint::kNoImage;
  }
  return static_cast<int32_t>(digest.value() | 1U);
}

/// The part of a sample's name that says nothing of its class.
std::string base_name(const SampleOrigin& origin, int64_t index) {
  const std::string name = relative_name(origin);
  return name.empty() ? std::to_string(index) : name.substr(name.rfind('/') + 1);
}

/// The classes of its objects, and then its own, which may be kNoLabel.
std::vector<int64_t> labels_of(const SampleSource& source, int64_t index, Fingerprint& print) {
  SampleFacts facts = source.facts(index);
  facts.object_labels.push_back(facts.label);
  if (const int64_t highest = std::ranges::max(facts.object_labels); highest >= std::ssize(print.classes))
    print.classes.resize(highest + 1);
  return std::move(facts.object_labels);
}

void fill_in(Fingerprint& print, const SampleSource& source, int64_t stride) {
  const std::vector<SampleFile>& files = source.files();
  const bool is_small = source.is_small();
  std::vector<int64_t> all(is_small ? files.size() : 0);
  std::iota(all.begin(), all.end(), 0);
  source.read_content(all);
  auto* images = print.images.mutable_data_ptr<int32_t>();
  at::parallel_for(0, std::ssize(files), 16, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      Digest digest = Digest().add(files[index].size).add(is_small ? files[index].content : 0);
      try {
        if (const fs::path mask = source.origin(index).annotation_file; !mask.empty())
          digest.add(content_hash(mask));
        images[index] = image_digest(source, index, digest, files[index].size, index % stride == 0);
      } catch (const InputError&) {
        images[index] = Fingerprint::kNoImage;
      }
    }
  });
  for (int64_t index = 0; index < std::ssize(files); ++index) {
    const SampleOrigin origin = source.origin(index);
    print.annotations += Digest().add(index).add(relative_name(origin)).add(origin.digest).value();
    // Summed, so that the samples' order does not matter. An object counts by its place among the image's,
    // but the classes of a multi-label image are in an order that follows their names.
    const Digest member = Digest().add(base_name(origin, index)).add(files[index].size);
    uint64_t place = 0;
    for (const int64_t label : labels_of(source, index, print)) {
      if (label != kNoLabel)
        print.classes[label] += Digest(member).add(source.info().has_objects ? place++ : 0).value();
    }
  }
}

void fill_in_as_version_1(Fingerprint& print, const SampleSource& source, int64_t stride) {
  auto* images = print.images.mutable_data_ptr<int32_t>();
  for (int64_t index = 0; index < std::ssize(source.files()); ++index) {
    const SampleOrigin origin = source.origin(index);
    const uint64_t file_size = origin.file.empty() ? 0 : source.files()[index].size;
    images[index] = image_digest(source, index, Digest().add(file_size), file_size, index % stride == 0);
    // Data sets of bare pixels, whose size is known without reading, stated no number of bytes.
    const uint64_t digest = origin.digest + (source.facts(index).size == Size() ? origin.size : 0) +
                            file_status(origin.annotation_file).value_or(FileStatus()).size;
    print.annotations += Digest().add(index).add(relative_name(origin)).add(digest).value();
    Digest member = Digest().add(base_name(origin, index)).add(file_size);
    for (const int64_t label : labels_of(source, index, print)) {
      if (label != kNoLabel) print.classes[label] += member.add(digest).value();
    }
  }
}

/// The model's class that is not `followed` yet, and whose samples had the `hash` that the class `name` now
/// has.
std::optional<size_t> renamed_row(const std::string& name, uint64_t hash,
                                  const std::vector<std::string>& names, const Fingerprint& trained_on,
                                  const std::vector<std::optional<std::string>>& followed) {
  std::optional<size_t> found;
  for (size_t row = 0; row < std::min(names.size(), trained_on.classes.size()); ++row) {
    if (followed[row] || trained_on.classes[row] != hash) continue;
    // Classes without samples are alike too, but nothing was learnt for them.
    if (hash == 0) return row;
    if (found) {
      throw InputError(concat("the class '", name, "' may be the renamed '", names[*found], "' or '",
                              names[row],
                              "', since their files have the same names and sizes; rename one class at a "
                              "time, and resume with --allow-changes after each"));
    }
    found = row;
  }
  return found;
}

}  // namespace

Fingerprint take_fingerprint(const SampleSource& source, int version) {
  const int64_t count = std::ssize(source.files());
  Fingerprint print{.version = version,
                    .labels = source.label_hash(),
                    .images = at::empty({count}, at::kInt),
                    .classes = std::vector<uint64_t>(source.info().class_names.size())};
  (version == 1 ? fill_in_as_version_1 : fill_in)(print, source, (count + kMaxRead - 1) / kMaxRead);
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
  const Fingerprint now = unknown.empty() ? Fingerprint() : take_fingerprint(source, trained_on.version);
  for (const size_t label : unknown) {
    if (const auto row = renamed_row(present[label], now.classes[label], names, trained_on, followed)) {
      followed[*row] = present[label];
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
