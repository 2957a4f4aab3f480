#include "engine/datasets/labelled_files.h"

#include <algorithm>
#include <cmath>

#include "dtengine/error.h"
#include "dtengine/random.h"
#include "dtengine/text.h"
#include "engine/datasets/image_paths.h"
#include "engine/datasets/split_names.h"
#include "engine/util/unicode.h"

namespace dtengine {

void LabelledFilesOptions::declare(Schema& schema) {
  declare_without_classes(schema);
  TextOptions::declare(schema);
}

void LabelledFilesOptions::declare_without_classes(Schema& schema) {
  schema.add("split", split,
             "train, val or all; by default, that of its role if the data is divided, and otherwise all");
  schema
      .add("val_share", val_share,
           "divides each class, with this share for validation; 0.2 if only `split` is given")
      .above(0)
      .below(1);
  schema.add("split_seed", split_seed, "another seed gives another division");
  schema.add("grey", grey, "give one channel, not three");
}

std::optional<std::string> LabelledFilesOptions::part_to_take(const DatasetContext& context) const {
  if (split == "all" || (!split && !val_share)) return std::nullopt;
  const std::string part = split.value_or(context.is_validation ? "val" : "train");
  if (usual_split(part) == "train" || usual_split(part) == "val") return usual_split(part);
  throw InputError("it has no split '" + part + "'; set 'split' to train, val or all");
}

LabelledFiles::LabelledFiles(fs::path root, const LabelledFilesOptions& options)
    : described{.channels = options.grey ? 1 : 3}, root_(std::move(root)) {}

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
  const std::string normal = composed(spelling);
  const auto [entry, is_new] = labels_by_spelling_.emplace(normal, described.class_names.size());
  if (is_new) described.class_names.push_back(normal);
  const int32_t label = entry->second;
  return labels_by_spelling_[spelling] = label;
}

void LabelledFiles::add(std::string_view path, std::string_view class_name) {
  store_path(entries_.emplace_back(Entry{.label = add_class(class_name)}), path);
  ++described.size;
}

void LabelledFiles::set_path(int64_t index, std::string_view path) {
  store_path(entries_.at(index), path);
}

void LabelledFiles::store_path(Entry& entry, std::string_view path) {
  constexpr size_t kBlockBytes = 1U << 20U;
  if (paths_.empty() || paths_.back().size() + path.size() >= kBlockBytes)
    paths_.emplace_back().reserve(kBlockBytes);
  entry.block = paths_.size() - 1;
  entry.offset = paths_.back().size();
  paths_.back().append(path).push_back('\0');
}

std::string LabelledFiles::relative_path(int64_t index) const {
  const Entry& entry = entries_.at(index);
  return paths_[entry.block].c_str() + entry.offset;
}

std::vector<bool> LabelledFiles::used_classes() const {
  std::vector<bool> is_used(described.class_names.size());
  for (const Entry& entry : entries_) is_used[entry.label] = true;
  return is_used;
}

void LabelledFiles::relabel(const std::vector<int32_t>& labels) {
  labels_by_spelling_.clear();
  for (Entry& entry : entries_) entry.label = labels.at(entry.label);
}

void LabelledFiles::keep_if(const std::function<bool(int64_t)>& is_kept) {
  int64_t kept = 0;
  for (int64_t index = 0; index < count(); ++index) {
    if (is_kept(index)) entries_[kept++] = entries_[index];
  }
  entries_.resize(described.size = kept);
}

/// By a hash of each file's name, so that the order of files does not matter and new ones move few others.
void LabelledFiles::divide(const std::string& part, const LabelledFilesOptions& options) {
  constexpr double kUsualShare = 0.2;
  const double share = options.val_share.value_or(kUsualShare);
  std::vector<std::vector<std::pair<uint64_t, int64_t>>> by_class(described.class_names.size());
  for (int64_t index = 0; index < count(); ++index) {
    const std::string name = case_folded(fs::path(relative_path(index)).stem().native());
    by_class[described.fields.empty() ? entries_[index].label : 0].emplace_back(
        Rng(options.split_seed).fork(name).bits(), index);
  }
  for (auto& members : by_class) {
    std::ranges::sort(members);
    const int64_t size = std::ssize(members);
    const int64_t for_validation =
        size < 2 ? 0 : std::clamp<int64_t>(std::llround(share * static_cast<double>(size)), 1, size - 1);
    for (int64_t i = 0; i < size; ++i) {
      if ((i < for_validation) != (part == "val")) entries_[members[i].second].label = kNoLabel;
    }
  }
  keep_if([&](int64_t index) { return entries_[index].label != kNoLabel; });
}

}  // namespace dtengine
