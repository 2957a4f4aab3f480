#include "engine/data/sample_source.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/util/class_matcher.h"

namespace dtengine {
namespace {

/// To within the rounding of a resize.
bool have_same_shape(Size a, Size b) {
  const auto ratio = [](Size size) { return static_cast<double>(size.width) / size.height; };
  return std::abs(std::log(ratio(a) / ratio(b))) < 0.02;
}

}  // namespace

SampleSource::SampleSource(const DataOptions& options, Split split, std::shared_ptr<SampleCache> cache)
    : split_(split),
      applies_orientation_(options.exif_orientation),
      dataset_(options.of(split).dataset.build({})),
      preprocessor_(options, split),
      cache_(std::move(cache)),
      info_(dataset_.call(&Dataset::info)),
      model_labels_(info_.class_names.size()) {
  if (info_.size < 1) throw InputError(dataset_.label() + " has no samples");
  std::iota(model_labels_.begin(), model_labels_.end(), 0);
}

void SampleSource::use_classes(const std::vector<std::string>& class_names) {
  label_hash_.clear();
  const ClassMatcher matcher(class_names);
  std::ranges::transform(info_.class_names, model_labels_.begin(),
                         [&](const std::string& name) { return matcher.find(name).value_or(kNoLabel); });
  const int64_t unmatched = std::ranges::count(model_labels_, kNoLabel);
  if (unmatched == 0) return;
  if (unmatched == std::ssize(model_labels_) && model_labels_.size() <= class_names.size() &&
      info_.class_names == numbered_classes(unmatched)) {
    spdlog::info("{} has numbers for labels, so 0 is taken as '{}', and so on", dataset_.label(),
                 class_names[0]);
    return std::iota(model_labels_.begin(), model_labels_.end(), 0);
  }

  std::set<std::string> used;
  for (int64_t index = 0; index < info_.size; ++index) {
    SampleFacts facts = dataset_.call(&Dataset::facts, index);
    facts.object_labels.push_back(facts.label);
    for (const int64_t label : facts.object_labels) {
      if (label >= 0 && label < std::ssize(model_labels_) && model_labels_[label] == kNoLabel)
        used.insert(info_.class_names[label]);
    }
  }
  if (used.empty()) return;
  throw InputError(concat(
      "has classes that the model is not trained on: ", join({used.begin(), used.end()}, 8),
      "; classes are matched by name, so for '", *used.begin(), "' ", suggest(*used.begin(), class_names)));
}

std::optional<SourceId> SampleSource::class_id(int64_t model_label) const {
  const int64_t label = std::ranges::find(model_labels_, model_label) - model_labels_.begin();
  if (label == std::ssize(model_labels_)) return std::nullopt;
  return label < std::ssize(info_.class_ids) ? info_.class_ids[label] : SourceId(label + 1);
}

LoadedSample SampleSource::load(int64_t index, const Rng& rng, const BatchSlot& slot) const {
  try {
    const std::shared_ptr<const OpenedSample> opened = open(index);
    const Picture& picture = opened->picture;
    LoadedSample sample;
    sample.annotations = opened->annotations;
    sample.original.size = opened->annotated_size;
    if (split_ == Split::kValidation) sample.original.objects = sample.annotations.objects;
    if (opened->annotated_size != picture.size()) {
      sample.move_annotations(
          Affine::between(Box::of({.size = opened->annotated_size}), Box::of({.size = picture.size()})),
          picture.size());
    }
    const auto decode_part = [&](const Rectangle& area, int reduction) {
      return cache_ ? cache_->decode(cache_key(index), picture, area, reduction)
                    : picture.decode(area, reduction);
    };
    preprocessor_.run(sample, picture, decode_part, info_.channels, rng, slot);
    sample.original.to_batch = sample.from_original;
    return sample;
  } catch (...) {
    rethrow_with_context(name_of(index));
  }
}

Image SampleSource::load_whole(int64_t index) const {
  try {
    const std::shared_ptr<const OpenedSample> opened = open(index);
    PicturePart whole = opened->picture.decode({.size = opened->picture.size()}, 1);
    Sample trial;
    preprocessor_.run(
        trial, opened->picture, [&](const Rectangle&, int) { return whole; }, info_.channels, Rng(index));
    return whole.pixels->clone();
  } catch (...) {
    rethrow_with_context(name_of(index));
  }
}

std::shared_ptr<const OpenedSample> SampleSource::open(int64_t index) const {
  if (auto kept = cache_ ? cache_->find(cache_key(index)) : nullptr) return kept;
  StoredSample stored = this->stored(index);
  const auto sample = std::make_shared<OpenedSample>(
      OpenedSample{.picture = std::visit([](auto& image) { return Picture(std::move(image)); }, stored.image),
                   .annotations = std::move(stored.annotations)});
  if (!applies_orientation_) sample->picture.ignore_orientation();
  sample->annotated_size = stored.annotated_size.value_or(sample->picture.size());
  reconcile_sizes(*sample, index);

  Annotations& annotations = sample->annotations;
  if (annotations.label != kNoLabel) annotations.label = model_label(annotations.label);
  for (Object& object : annotations.objects) {
    object.label = model_label(object.label);
    if (!info_.has_masks) object.mask = {};
  }
  if (cache_) cache_->offer(cache_key(index), sample);
  return sample;
}

void SampleSource::reconcile_sizes(OpenedSample& sample, int64_t index) const {
  const Size stated = sample.annotated_size;
  Picture& picture = sample.picture;
  if (stated == picture.size()) return;
  Image::check_size(stated);
  if (!have_same_shape(stated, picture.size()) && picture.orientation() != 1 &&
      have_same_shape(stated, picture.size().transposed())) {
    picture.ignore_orientation();
    note_repair("images were annotated without their EXIF turn, so it is not applied", index);
  }
  if (stated == picture.size()) return;
  if (!have_same_shape(stated, picture.size())) {
    throw InputError(concat("the image is ", picture.size().text(), ", but its annotations are for one of ",
                            stated.text(),
                            "; correct the size there, or restore the image that was annotated"));
  }
  note_repair("images were annotated at another size, so their objects are scaled", index);
}

void SampleSource::note_repair(const std::string& what, int64_t index) const {
  const std::scoped_lock lock(repairs_mutex_);
  if (!repaired_while_loading_.contains(what))
    spdlog::warn("some {}: {}; `dtengine check` counts and lists them", what, name_of(index));
  repaired_while_loading_[what].insert(index);
}

std::vector<Repair> SampleSource::repairs() const {
  std::vector<Repair> all = info_.repairs;
  const std::scoped_lock lock(repairs_mutex_);
  for (const auto& [what, indices] : repaired_while_loading_) {
    Repair& repair = all.emplace_back(Repair{.what = what});
    for (const int64_t index : indices) repair.cases.push_back(name_of(index));
  }
  return all;
}

SampleFacts SampleSource::facts(int64_t index) const {
  SampleFacts facts = dataset_.call(&Dataset::facts, index);
  if (facts.label != kNoLabel) facts.label = model_label(facts.label);
  for (int64_t& label : facts.object_labels) label = model_label(label);
  return facts;
}

std::string SampleSource::name_of(int64_t index) const {
  return dataset_.call(&Dataset::name_of, index);
}

const std::string& SampleSource::label_hash() const {
  if (!label_hash_.empty()) return label_hash_;
  Rng hash(0);
  for (const std::string& name : info_.class_names) hash = hash.fork(name);
  for (int64_t index = 0; index < info_.size; ++index) {
    const SampleFacts known = facts(index);
    hash = hash.fork(known.label);
    for (const int64_t label : known.object_labels) hash = hash.fork(label);
  }
  return label_hash_ = concat(info_.size, " samples in ", info_.class_names.size(), " classes (hash ",
                              std::hex, hash.bits() >> 32U, ")");
}

int64_t SampleSource::model_label(int64_t label) const {
  if (label < 0 || label >= std::ssize(model_labels_) || model_labels_[label] == kNoLabel) {
    throw InputError(
        concat(dataset_.label(), " gives label ", label, ", which is none of the model's classes"));
  }
  return model_labels_[label];
}

}  // namespace dtengine
