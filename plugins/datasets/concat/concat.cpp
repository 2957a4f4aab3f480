// Several data sets, one after another. Their classes are matched by name.
#include <algorithm>

#include "dtengine/component.h"
#include "dtengine/error.h"
#include "dtengine/io/class_matcher.h"
#include "dtengine/io/picture.h"
#include "dtengine/io/repairs.h"
#include "dtengine/io/split_names.h"
#include "dtengine/io/text_options.h"
#include "dtengine/plugin.h"
#include "dtengine/relabel.h"
#include "plugins/datasets/concat/class_map_part.h"

namespace dtengine {
namespace {

struct ConcatPart {
  std::string key;  ///< Of its options: "datasets.0".
  Plugin<Dataset> dataset;
  DatasetInfo info;
  bool has_validation = false;
  std::optional<ClassMapPart> as_objects;
  std::vector<int64_t> labels;  ///< The joined label of each of its classes.

  bool has_one_class_each() const { return !info.has_objects && info.fields.empty(); }
  int64_t joined_label(int64_t label) const { return label == kNoLabel ? label : labels.at(label); }
};

/// Whether `val_share` or `folds` holds samples out of it under data.train, and gives those under data.val.
bool holds_out_validation(const DivisionOptions& division) {
  const std::optional<std::string> split = usual_split(division.split.value_or(""));
  return division.divides() && division.split != "all" && split != "train" && split != "val";
}

ConcatPart open_part(const std::vector<Component<Dataset>>& datasets, size_t index,
                     const DatasetContext& context) {
  ConcatPart part{.key = concat("datasets.", index)};
  try {
    part.dataset = datasets[index].build(context);
    part.info = part.dataset.call(&Dataset::info);
  } catch (...) {
    rethrow_with_context(part.key);
  }
  part.has_validation =
      part.info.has_validation_split || holds_out_validation(datasets[index].shared().division);
  return part;
}

std::vector<ConcatPart> open_parts(const std::vector<Component<Dataset>>& datasets,
                                   const DatasetContext& context) {
  std::vector<ConcatPart> parts;
  if (context.is_validation && context.is_also_trained_on) {
    DatasetContext training = context;
    training.is_validation = false;
    for (size_t i = 0; i < datasets.size(); ++i) {
      if (holds_out_validation(datasets[i].shared().division) ||
          open_part(datasets, i, training).has_validation)
        parts.push_back(open_part(datasets, i, context));
    }
    if (!parts.empty()) return parts;
  }
  for (size_t i = 0; i < datasets.size(); ++i) parts.push_back(open_part(datasets, i, context));
  return parts;
}

void give_class_maps_as_objects(std::vector<ConcatPart>& parts) {
  if (std::ranges::none_of(parts, [](const ConcatPart& part) { return part.info.has_objects; })) return;
  for (ConcatPart& part : parts) {
    if (!part.info.has_objects && part.info.has_field(kClassMap)) part.as_objects.emplace(part.info);
  }
}

/// Parts can be joined if this is the same for them.
std::string annotations_text(const DatasetInfo& info) {
  if (info.has_objects) return "objects";
  std::vector<std::string> fields;
  for (const FieldSpec& spec : info.fields) {
    if (spec.name != kMultiHot)
      fields.push_back(spec.name == kClassMap ? "a class for each pixel" : "the field " + spec.name);
  }
  std::ranges::sort(fields);
  return fields.empty() ? "classes for each image" : join(fields);
}

void require_joinable(const ConcatPart& first, const ConcatPart& other) {
  if (annotations_text(first.info) != annotations_text(other.info)) {
    throw InputError(concat(first.key, " has ", annotations_text(first.info), ", but ", other.key, " has ",
                            annotations_text(other.info), "; list only data sets that are annotated alike"));
  }
  for (const auto& [numbered, named] : {std::pair(&first, &other), {&other, &first}}) {
    const std::vector<std::string>& numbers = numbered->info.class_names;
    const std::vector<std::string>& names = named->info.class_names;
    if (numbers.empty() || names.empty() || !std::ranges::all_of(numbers, is_numeral) ||
        std::ranges::any_of(names, is_numeral))
      continue;
    throw InputError(concat("the classes of ", numbered->key, " have only numbers (", join(numbers, 4),
                            "), and those of ", named->key, " have names (", join(names, 4), "); give ",
                            numbered->key, " the names of its classes as 'classes'"));
  }
}

class Concat : public Dataset {
 public:
  struct Options {
    std::vector<Component<Dataset>> datasets;

    void declare(Schema& schema) {
      schema.add("datasets", datasets, "the data sets to join, each with its own options")
          .required()
          .must([this] { return !datasets.empty(); }, "must list at least one data set");
    }
  };

  Concat(const Options& options, const Context& context) : parts_(open_parts(options.datasets, context)) {
    give_class_maps_as_objects(parts_);
    const DatasetInfo& first = parts_.front().info;
    info_ = {.channels = first.channels,
             .has_objects = first.has_objects,
             .has_masks = first.has_masks,
             .fields = first.fields,
             .first_class_number = first.first_class_number};
    for (const ConcatPart& part : parts_) {
      require_joinable(parts_.front(), part);
      add_samples(part);
      add_notes(part);
    }
    join_classes();
  }

  DatasetInfo info() const override { return info_; }

  SampleFacts facts(int64_t index) const override {
    const auto [part, own] = locate(index);
    SampleFacts facts = part->dataset.call(&Dataset::facts, own);
    if (part->has_one_class_each() && info_.has_field(kMultiHot)) facts.object_labels = {facts.label};
    facts.label = all_have_labels_ ? part->joined_label(facts.label) : kNoLabel;
    for (int64_t& label : facts.object_labels) label = part->joined_label(label);
    return facts;
  }

  StoredSample read(int64_t index) const override {
    const auto [part, own] = locate(index);
    StoredSample sample = part->dataset.object()->read(own);
    if (auto* image = std::get_if<Image>(&sample.image);
        image != nullptr && part->info.channels < info_.channels)
      *image = to_rgb(*image);
    if (part->as_objects) part->as_objects->convert(sample);
    Annotations& annotations = sample.annotations;
    const auto classes = std::ssize(info_.class_names);
    relabel(annotations, part->info.fields, classes, std::bind_front(&ConcatPart::joined_label, part));
    if (part->has_one_class_each() && info_.has_field(kMultiHot)) {
      std::vector<float> flags(classes);
      flags.at(annotations.label) = 1;
      annotations.fields[kMultiHot] = Field({classes}, std::move(flags));
    }
    keep_shared(annotations);
    return sample;
  }

  std::string name_of(int64_t index) const override {
    const auto [part, own] = locate(index);
    return part->dataset.call(&Dataset::name_of, own);
  }

  SampleOrigin origin(int64_t index) const override {
    const auto [part, own] = locate(index);
    return part->dataset.call(&Dataset::origin, own);
  }

  /// The ids of two data sets may be the same.
  SourceId id_of(int64_t index) const override {
    return parts_.size() == 1 ? parts_.front().dataset.call(&Dataset::id_of, index) : SourceId(index);
  }

 private:
  std::pair<const ConcatPart*, int64_t> locate(int64_t index) const {
    const size_t part = std::ranges::upper_bound(ends_, index) - ends_.begin();
    return {&parts_.at(part), index - (part > 0 ? ends_[part - 1] : 0)};
  }

  void add_samples(const ConcatPart& part) {
    const DatasetInfo& own = part.info;
    ends_.push_back(info_.size += own.size);
    info_.channels = std::max(info_.channels, own.channels);
    info_.has_masks = info_.has_masks && own.has_masks;
    info_.has_validation_split = info_.has_validation_split || part.has_validation;
    info_.is_divisible = info_.is_divisible && own.is_divisible;
    // One class for each image is a case of several. Any other field is kept only if every part has it.
    std::erase_if(info_.fields, [&](const FieldSpec& spec) {
      return !own.has_field(spec.name) && (spec.name != kMultiHot || info_.has_objects);
    });
    if (!info_.has_objects && own.has_field(kMultiHot) && !info_.has_field(kMultiHot))
      info_.fields.push_back(*std::ranges::find(own.fields, kMultiHot, &FieldSpec::name));
    if (own.size > 0 && !part.has_one_class_each())
      all_have_labels_ = all_have_labels_ && part.dataset.call(&Dataset::facts, 0).label != kNoLabel;
  }

  void add_notes(const ConcatPart& part) {
    const DatasetInfo& own = part.info;
    for (const Repair& repair : own.repairs) {
      for (const std::string& where : repair.cases) note_repair(info_.repairs, repair.what, where);
    }
    std::ranges::copy(own.inputs, std::back_inserter(info_.inputs));
    std::ranges::copy(own.searched_folders, std::back_inserter(info_.searched_folders));
    for (const auto& [name, reason] : own.unused_options) {
      // Groups that the part does not use may still serve a division of the whole.
      if (name == own.group_option) {
        info_.group_option = child_key(part.key, name);
      } else {
        info_.unused_options[child_key(part.key, name)] = reason;
      }
    }
  }

  /// The classes are in order of name, unless a part states an order. They then come as the parts have them.
  void join_classes() {
    for (ConcatPart& part : parts_) {
      const ClassMatcher earlier(info_.class_names);
      for (const std::string& name : part.info.class_names) {
        const std::optional<int64_t> label = earlier.find(name);
        part.labels.push_back(label.value_or(std::ssize(info_.class_names)));
        if (!label) info_.class_names.push_back(name);
      }
      info_.classes_are_given = info_.classes_are_given || part.info.classes_are_given;
    }
    const DatasetInfo& first = parts_.front().info;
    if (std::ranges::all_of(parts_, [&](const ConcatPart& part) {
          return part.info.class_names == first.class_names && part.info.class_ids == first.class_ids;
        })) {
      info_.class_ids = first.class_ids;
    } else if (!info_.classes_are_given) {
      const std::vector<int32_t> sorted = sort_classes(info_);
      for (ConcatPart& part : parts_) {
        for (int64_t& label : part.labels) label = sorted[label];
      }
    }
  }

  /// Removes what some other part lacks.
  void keep_shared(Annotations& annotations) const {
    const auto is_dropped = [&](const auto& field) { return !info_.has_field(field.first); };
    if (!all_have_labels_) annotations.label = kNoLabel;
    std::erase_if(annotations.fields, is_dropped);
    for (Object& object : annotations.objects) {
      std::erase_if(object.fields, is_dropped);
      if (!info_.has_masks) object.mask = {};
    }
  }

  std::vector<ConcatPart> parts_;
  std::vector<int64_t> ends_;  ///< Of each part's samples.
  DatasetInfo info_;
  bool all_have_labels_ = true;
};

}  // namespace

DTENGINE_PLUGIN(registry) {
  registry.add<Concat>("concat",
                       "Several data sets of any formats together, with their classes matched by name");
}

}  // namespace dtengine
