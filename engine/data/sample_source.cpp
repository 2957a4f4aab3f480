#include "engine/data/sample_source.h"

#include <numeric>
#include <unordered_map>

#include "engine/data/decode.h"

namespace dtengine {

SampleSource::SampleSource(const SplitOptions& options)
    : dataset_(options.dataset.build({})),
      info_(dataset_.call(&Dataset::info)),
      model_labels_(info_.class_names.size()) {
  if (info_.size < 1) throw InputError(dataset_.label() + " has no samples");
  std::iota(model_labels_.begin(), model_labels_.end(), 0);
  for (const auto& transform : options.transforms) {
    if (transform.is_valid()) transforms_.push_back(transform.build({}));  // Others have been reported.
  }
}

void SampleSource::use_classes(const std::vector<std::string>& class_names) {
  std::unordered_map<std::string, int64_t> labels;
  for (const std::string& name : class_names) labels.emplace(name, std::ssize(labels));

  std::vector<bool> is_used(info_.class_names.size(), info_.has_objects);
  for (int64_t index = 0; index < info_.size; ++index) {
    const int64_t label = dataset_.call(&Dataset::facts, index).label;
    if (label >= 0 && label < std::ssize(is_used)) is_used[label] = true;
  }
  std::vector<std::string> unknown;
  for (size_t label = 0; label < model_labels_.size(); ++label) {
    const auto found = labels.find(info_.class_names[label]);
    model_labels_[label] = found != labels.end() ? found->second : kNoLabel;
    if (found == labels.end() && is_used[label]) unknown.push_back(info_.class_names[label]);
  }
  if (!unknown.empty()) {
    throw InputError(concat("has classes that the model is not trained on: ", join(unknown, 8),
                            "; classes are matched by name, so for '", unknown.front(), "' ",
                            suggest(unknown.front(), class_names)));
  }
}

Sample SampleSource::load(int64_t index, const Rng& rng) const {
  try {
    StoredSample stored = dataset_.call(&Dataset::read, index);
    const auto* encoded = std::get_if<EncodedImage>(&stored.image);
    Sample sample{
        .image = encoded != nullptr ? decode_image(*encoded) : std::get<Image>(std::move(stored.image)),
        .annotations = std::move(stored.annotations)};
    if (sample.annotations.label != kNoLabel)
      sample.annotations.label = model_label(sample.annotations.label);
    for (Object& object : sample.annotations.objects) object.label = model_label(object.label);

    for (size_t i = 0; i < transforms_.size(); ++i) {
      Rng own = rng.fork(i);  // So that how much one transform draws does not change the next.
      transforms_[i].call(&Transform::apply, sample, own);
    }
    if (sample.image.channels() != info_.channels) {
      throw InputError(concat("the image has ", sample.image.channels(), " channels, but ", dataset_.label(),
                              " declares ", info_.channels));
    }
    return sample;
  } catch (...) {
    rethrow_with_context(name_of(index));
  }
}

SampleFacts SampleSource::facts(int64_t index) const {
  SampleFacts facts = dataset_.call(&Dataset::facts, index);
  if (facts.label != kNoLabel) facts.label = model_label(facts.label);
  return facts;
}

std::string SampleSource::name_of(int64_t index) const {
  return dataset_.call(&Dataset::name_of, index);
}

std::string SampleSource::fingerprint() const {
  Rng hash(0);
  for (const std::string& name : info_.class_names) hash = hash.fork(name);
  for (int64_t index = 0; index < info_.size; ++index) hash = hash.fork(facts(index).label);
  return concat(info_.size, " samples in ", info_.class_names.size(), " classes (hash ", std::hex,
                hash.bits() >> 32U, ")");
}

int64_t SampleSource::model_label(int64_t label) const {
  if (label < 0 || label >= std::ssize(model_labels_) || model_labels_[label] == kNoLabel) {
    throw InputError(
        concat(dataset_.label(), " gives label ", label, ", which is none of the model's classes"));
  }
  return model_labels_[label];
}

}  // namespace dtengine
