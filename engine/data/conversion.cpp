#include "engine/data/conversion.h"

#include <numeric>

#include "dtengine/io/class_matcher.h"
#include "dtengine/io/class_regions.h"
#include "dtengine/io/picture.h"
#include "engine/data/class_maps.h"
#include "engine/data/dataset_view.h"
#include "engine/data/sample_source.h"

namespace dtengine {
namespace {

std::vector<int64_t> unchanged_labels(size_t classes) {
  std::vector<int64_t> labels(classes);
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

/// The size of the image that the objects are measured in.
Size annotated_size_of(const StoredSample& sample) {
  if (sample.annotated_size) return *sample.annotated_size;
  for (const Object& object : sample.annotations.objects) {
    if (object.mask.is_defined()) return object.mask.size();
  }
  const auto* file = std::get_if<EncodedImage>(&sample.image);
  return file != nullptr ? Picture(*file, {.range = LevelRange{.high = 1}}).size()
                         : std::get<Image>(sample.image).size();
}

/// With one class, whatever is left over is all that a model could tell it from.
bool outlines_cover_nearly_all(const SampleSource& source) {
  constexpr int64_t kMaxSurveyed = 64;
  constexpr double kMaxUncovered = 0.1;
  const int64_t count = std::min(source.info().size, kMaxSurveyed);
  const std::vector<int64_t> labels = unchanged_labels(source.info().class_names.size());
  const int64_t uncovered_label = std::ssize(labels);
  std::map<float, double> shares;
  double images = 0;
  for (int64_t i = 0; i < count; ++i) {
    try {
      const StoredSample sample = source.stored(i * source.info().size / count);
      if (sample.background_pixels.is_defined()) return false;
      const Field map = filled_class_map(sample, annotated_size_of(sample), labels, uncovered_label);
      for (const auto& [label, pixels] : map.histogram())
        shares[label] += static_cast<double>(pixels) / static_cast<double>(map.count());
      ++images;
    } catch (const InputError&) {
      continue;  // It is reported when its turn comes.
    }
  }
  const double uncovered = shares[static_cast<float>(uncovered_label)];
  shares.erase(static_cast<float>(uncovered_label));
  shares.erase(kNoLabel);
  return shares.size() > 1 && uncovered < kMaxUncovered * images;
}

std::optional<std::string> background_class_of_map(const std::vector<std::string>& names) {
  const int64_t label = background_label_of_map(names);
  return label != kNoLabel ? std::optional(names[label]) : std::nullopt;
}

/// What people outline as "void" is a cavity, and an outline's class 0 is just the first class.
std::optional<std::string> background_class_of_outlines(std::vector<std::string> names) {
  std::erase_if(names,
                [](const std::string& name) { return plain_word(name) == "void" || is_numeral(name); });
  return background_class_of_map(names);
}

class ConvertedDataset : public DatasetView {
 public:
  /// `labels` has the new label of each class, or kNoLabel.
  ConvertedDataset(std::shared_ptr<Dataset> dataset, DatasetInfo info, AnnotationForm form,
                   std::vector<int64_t> labels, int64_t background)
      : DatasetView(std::move(dataset), std::move(info), {}),
        form_(form),
        labels_(std::move(labels)),
        background_(background) {}

  /// What a sample holds is only known once it is converted.
  SampleFacts facts(int64_t index) const override { return {.size = DatasetView::facts(index).size}; }

  StoredSample read(int64_t index) const override {
    StoredSample sample = DatasetView::read(index);

    if (form_ == AnnotationForm::kObjects) {
      sample.annotations = {.objects = objects_in_class_map(sample.annotations.fields[kClassMap], labels_)};
      return sample;
    }
    const Size size = annotated_size_of(sample);
    sample.annotations = {.fields = {{kClassMap, filled_class_map(sample, size, labels_, background_)}}};
    sample.annotated_size = size;
    return sample;
  }

 private:
  AnnotationForm form_;
  std::vector<int64_t> labels_;
  int64_t background_;
};

}  // namespace

bool needs_conversion(const DatasetInfo& info, AnnotationForm form) {
  return form == AnnotationForm::kObjects ? !info.has_objects && info.has_field(kClassMap)
                                          : info.has_masks && !info.has_field(kClassMap);
}

std::string usual_background_class(const SampleSource& source, AnnotationForm form,
                                   const std::vector<std::string>& known_classes) {
  const std::vector<std::string>& own_classes = source.info().class_names;
  if (form == AnnotationForm::kObjects)
    return background_class_of_map(own_classes).value_or(kNoBackgroundClass);
  std::vector<std::string> others = known_classes;
  const ClassMatcher own(own_classes);
  std::erase_if(others, [&](const std::string& name) { return own.find(name).has_value(); });
  if (const auto known = background_class_of_map(others)) return *known;
  if (const auto outlined = background_class_of_outlines(own_classes)) return *outlined;
  return outlines_cover_nearly_all(source) ? kNoBackgroundClass : "background";
}

std::shared_ptr<Dataset> converted_dataset(std::shared_ptr<Dataset> dataset, AnnotationForm form,
                                           const std::string& background_class) {
  DatasetInfo info = dataset->info();
  std::vector<std::string>& names = info.class_names;
  std::vector<int64_t> labels = unchanged_labels(names.size());
  const bool has_background = background_class != kNoBackgroundClass;
  int64_t background =
      has_background ? ClassMatcher(names).find(background_class).value_or(kNoLabel) : kNoLabel;
  info.class_ids.clear();
  info.has_objects = info.has_masks = form == AnnotationForm::kObjects;
  info.fields.clear();
  if (form == AnnotationForm::kPixelClasses) {
    info.fields = {
        {.name = kClassMap, .type = FieldSpec::Type::kClassIndex, .geometry = FieldSpec::Geometry::kMap}};
    if (has_background && background == kNoLabel) {
      names.insert(names.begin(), background_class);
      for (int64_t& label : labels) ++label;
      background = 0;
    }
  } else if (has_background) {
    if (background == kNoLabel)
      throw InputError(
          concat("the data has no class '", background_class, "'; ", suggest(background_class, names)));
    names.erase(names.begin() + background);
    for (int64_t& label : labels)
      label = label == background ? kNoLabel : label - (label > background ? 1 : 0);
  }
  return std::make_shared<ConvertedDataset>(std::move(dataset), std::move(info), form, std::move(labels),
                                            background);
}

}  // namespace dtengine
