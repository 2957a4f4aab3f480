#include "engine/datasets/labelled_files.h"

#include <algorithm>
#include <cmath>

#include "dtengine/random.h"
#include "dtengine/text.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/repairs.h"
#include "engine/util/unicode.h"

namespace dtengine {
namespace {

/// Such a pair is more often a slip than two classes, but "a" and "A" may well be two.
void note_lookalikes(const std::vector<std::string>& names, std::vector<Repair>& repairs) {
  std::unordered_map<std::string, const std::string*> seen;
  for (const std::string& name : names) {
    if (const auto [first, is_new] = seen.emplace(plain_word(name), &name); !is_new) {
      note_repair(repairs, "classes are kept apart from others that differ only in case or punctuation",
                  concat("'", *first->second, "' and '", name, "'"));
    }
  }
}

}  // namespace

void LabelledFilesOptions::declare(Schema& schema) {
  schema.add("split", split, "take only this part, of a fixed division within each class")
      .one_of({"train", "val"});
  schema.add("val_share", val_share, "the part of each class that `split: val` has, and `split: train` lacks")
      .above(0)
      .below(1);
  schema.add("split_seed", split_seed, "another seed gives another division");
  schema.add("grey", grey, "give one channel, not three");
}

DatasetInfo LabelledFiles::info() const {
  return {.size = count(), .channels = is_grey_ ? 1 : 3, .class_names = class_names_, .repairs = repairs};
}

StoredSample LabelledFiles::read(int64_t index) const {
  return {.image = read_image_file(path_of(index)), .annotations = {.label = entries_.at(index).label}};
}

SampleOrigin LabelledFiles::origin(int64_t index) const {
  const std::string name = relative_path(index);
  return {.file = existing_spelling(root_ / name), .name = name.starts_with('/') ? "" : name};
}

int32_t LabelledFiles::add_class(std::string_view name) {
  const std::string spelling(name);
  if (const auto known = labels_by_spelling_.find(spelling); known != labels_by_spelling_.end())
    return known->second;
  const std::string normal = composed(as_utf8(spelling));
  const auto [entry, is_new] = labels_by_spelling_.emplace(normal, class_names_.size());
  if (is_new) class_names_.push_back(normal);
  const int32_t label = entry->second;
  return labels_by_spelling_[spelling] = label;
}

int32_t LabelledFiles::add(std::string_view path, std::string_view class_name) {
  constexpr size_t kBlockBytes = 1U << 20U;
  if (paths_.empty() || paths_.back().size() + path.size() >= kBlockBytes)
    paths_.emplace_back().reserve(kBlockBytes);
  entries_.push_back({.block = static_cast<uint32_t>(paths_.size() - 1),
                      .offset = static_cast<uint32_t>(paths_.back().size()),
                      .label = add_class(class_name)});
  paths_.back().append(path).push_back('\0');
  return entries_.back().label;
}

std::string LabelledFiles::relative_path(int64_t index) const {
  const Entry& entry = entries_.at(index);
  return paths_[entry.block].c_str() + entry.offset;
}

void LabelledFiles::finish(fs::path root, std::vector<std::string> class_names,
                           const std::vector<int32_t>& labels, const LabelledFilesOptions& options) {
  root_ = std::move(root);
  is_grey_ = options.grey;
  class_names_ = std::move(class_names);
  note_lookalikes(class_names_, repairs);
  labels_by_spelling_.clear();
  for (Entry& entry : entries_) entry.label = labels.at(entry.label);
  if (options.split) keep_split(options);
}

void LabelledFiles::finish(fs::path root, const LabelledFilesOptions& options) {
  std::vector<std::string> sorted = class_names_;
  std::ranges::sort(sorted);
  std::vector<int32_t> labels(sorted.size());
  std::ranges::transform(class_names_, labels.begin(), [&](const std::string& name) {
    return std::ranges::lower_bound(sorted, name) - sorted.begin();
  });
  finish(std::move(root), std::move(sorted), labels, options);
}

/// By a hash of each file's name, so that the order of files does not matter and new ones move few others.
void LabelledFiles::keep_split(const LabelledFilesOptions& options) {
  std::vector<std::vector<std::pair<uint64_t, int64_t>>> by_class(class_names_.size());
  for (int64_t index = 0; index < count(); ++index) {
    const std::string name = case_folded(fs::path(relative_path(index)).stem().native());
    by_class[entries_[index].label].emplace_back(Rng(options.split_seed).fork(name).bits(), index);
  }
  for (auto& members : by_class) {
    std::ranges::sort(members);
    const int64_t size = std::ssize(members);
    const int64_t for_validation =
        size < 2
            ? 0
            : std::clamp<int64_t>(std::llround(options.val_share * static_cast<double>(size)), 1, size - 1);
    for (int64_t i = 0; i < size; ++i) {
      if ((i < for_validation) != (options.split == "val")) entries_[members[i].second].label = kNoLabel;
    }
  }
  std::erase_if(entries_, [](const Entry& entry) { return entry.label == kNoLabel; });
}

}  // namespace dtengine
