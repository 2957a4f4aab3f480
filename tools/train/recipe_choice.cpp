#include "tools/train/recipe_choice.h"

#include <cmath>

#include "engine/config/compose.h"
#include "engine/cuda/cuda.h"
#include "engine/experiment/config.h"
#include "engine/experiment/stage_options.h"
#include "tools/train/named_model.h"

namespace dtengine {
namespace {

constexpr const char* kBackboneKey = "model.backbone";
constexpr const char* kBatchSize = "data.batch_size";
constexpr const char* kRepeats = "data.train.sampler.repeats";
constexpr const char* kRunLength = "train.length";

/// Nothing if the key is missing or has a mistake, which the run then reports.
template <class T>
std::optional<T> value_at(const Value& tree, const std::string& key) {
  std::optional<T> value;
  Problems problems;
  if (const Value* written = find_key(tree, key))
    read_option(*written, value, {.problems = problems, .registry = {}, .place = written->place});
  return problems.count() == 0 ? value : std::nullopt;
}

/// A rule's null takes a key out of the recipe. Left in, it would count as set, and not follow the data.
void drop_nulls(Value& tree) {
  if (tree.is_map()) std::erase_if(tree.children, [](const Value& entry) { return entry.is_null(); });
  for (Value& child : tree.children) drop_nulls(child);
}

/// The model that `--model` names, or else the keys `weights` and `model`.
std::optional<NamedModel> model_of_request(const TrainRequest& request, const Value& given,
                                           const DataFacts& data, const Rules& rules,
                                           const Registry& registry) {
  const Value* weights = given.find("weights");
  const Value* options = given.find("model");
  const std::string* name = options != nullptr ? component_name(*options) : nullptr;
  const bool has_weights = weights != nullptr && weights->is_scalar();
  if (!request.model.empty() && (name != nullptr || has_weights)) {
    throw InputError(concat("--model and '", has_weights ? "weights" : "model",
                            "=' both choose the model; remove one of them"));
  }
  if (has_weights && name == nullptr) return find_model(weights->text, {}, registry);
  if (name != nullptr) {
    NamedModel model = find_model(*name, {}, registry);
    model.is_backbone = false;  // The key `model` is the whole model.
    if (has_weights) model.weights = weights->text;
    return model;
  }
  if (request.model.empty()) return std::nullopt;
  const bool is_pretrained = rules.pretrained.contains(request.model) &&
                             keeps_pretrained_weights(request.model, given, data.is_spatial, registry);
  return find_model(request.model, is_pretrained ? rules.pretrained : decltype(rules.pretrained)(), registry);
}

class RecipeChooser {
 public:
  RecipeChooser(const TrainRequest& request, const Value& given, const DataPlan& data,
                std::optional<NamedModel> model)
      : request_(request), given_(given), data_(data), model_(std::move(model)) {
    const DataFacts& own = data.facts;
    const bool has_gpu = value_at<std::string>(given, "device") != "cpu" && cuda::why_unavailable().empty();
    facts_ = {{"task", data.task},
              {"device", has_gpu ? "gpu" : "cpu"},
              {"model", model_ ? model_->name : "none"},
              {"model_role", !model_               ? "none"
                             : model_->is_backbone ? "backbone"
                                                   : "whole"},
              {"start", model_ && model_->weights.empty() ? "scratch" : "pretrained"},
              {"images", static_cast<double>(own.images)},
              {"classes", static_cast<double>(own.classes)},
              {"channels", static_cast<double>(own.channels)},
              {"side", mean_side(own.usual_size)},
              {"elongation", own.elongation},
              {"most_objects", static_cast<double>(own.most_objects)},
              {"object_side", own.object_side},
              {"small_object_side", own.small_object_side}};
    size_ = value_at<Size>(given, kImageSize).value_or(request.size.value_or(own.usual_size));
    is_size_given_ = request.size || find_key(given, kImageSize) != nullptr;
    update_facts();
  }

  RecipeChoice choose(const Rules& rules, const Registry& registry) {
    const auto rule =
        std::ranges::find_if(rules.recipes, [&](const RecipeRule& one) { return one.holds(facts_); });
    if (rule == rules.recipes.end()) {
      throw InputError(concat("no recipe is for ", data_.task,
                              model_ ? " with the model " + model_->name : "",
                              "; write a config, and give it to `dtengine run`"));
    }
    Problems problems;
    config_ = load_config_file(rule->recipe, problems);
    problems.throw_if_any();
    nest_stage_keys(config_);
    notes_.push_back(concat("recipe: ", rule->recipe.filename().string(), ". ", rule->because));
    apply(*rule);
    for (const Rule& adjustment : rule->adjustments) {
      if (!adjustment.holds(facts_)) continue;
      apply(adjustment);
      if (!adjustment.because.empty()) notes_.push_back("recipe: " + adjustment.because);
    }
    drop_nulls(config_);
    place_model(registry);
    write_size();
    write_length();
    return {.config = std::move(config_), .notes = std::move(notes_)};
  }

 private:
  /// The facts that follow from what has been chosen so far.
  void update_facts() {
    const double scale = is_crop_ ? 1 : mean_side(size_) / mean_side(data_.facts.usual_size);
    facts_["scaled_object_side"] = scale * data_.facts.object_side;
    facts_["scaled_small_object_side"] = scale * data_.facts.small_object_side;
    facts_["view"] = is_crop_ ? "crop" : "whole";
    facts_["scaled_side"] = mean_side(size_);
    facts_["epochs"] =
        static_cast<double>(length().in_steps(steps_per_epoch())) / static_cast<double>(steps_per_epoch());
  }

  /// An epoch takes as many crops of an image as would cover it.
  int64_t repeats() const {
    if (!is_crop_) return value_at<int64_t>(config_, kRepeats).value_or(1);
    const double covering = std::pow(mean_side(data_.facts.usual_size) / mean_side(size_), 2);
    return std::max<int64_t>(std::llround(covering), 1);
  }

  int64_t samples() const { return data_.facts.images * repeats(); }

  int64_t recipes_batch_size() const {
    return std::min(value_at<int64_t>(config_, kBatchSize).value_or(samples()), samples());
  }

  int64_t batch_size() const {
    return std::clamp<int64_t>(value_at<int64_t>(given_, kBatchSize).value_or(recipes_batch_size()), 1,
                               samples());
  }

  int64_t steps_per_epoch() const { return samples() / batch_size(); }

  Length recipes_length() const {
    if (request_.epochs) return Length::epochs(*request_.epochs);
    return length_ ? length_->length_for(steps_per_epoch())
                   : value_at<Length>(config_, kRunLength).value_or(Length());
  }

  Length length() const { return value_at<Length>(given_, kRunLength).value_or(recipes_length()); }

  void apply(const Rule& rule) {
    for (const Value& entry : rule.set.entries.children) merge_at(config_, entry.key, entry);
    nest_stage_keys(config_);
    if (rule.size && !is_size_given_) size_ = rule.size->size_for(data_.facts);
    if (rule.size) is_crop_ = rule.size->crop;
    if (rule.length) length_ = rule.length;
    update_facts();
  }

  void place_model(const Registry& registry) {
    if (model_ && model_->is_backbone && find_key(config_, kBackboneKey) != nullptr) {
      use_as_backbone(config_, *model_);
    } else if (model_) {
      use_as_model(config_, *model_, registry);
    }
    std::string note = "model: " + description_at("model", "weights");
    if (find_key(config_, kBackboneKey) != nullptr) {
      note = concat("model: ", name_at("model"), ", on the backbone ",
                    description_at(kBackboneKey, child_key(kBackboneKey, "weights")));
    }
    notes_.push_back(std::move(note));
  }

  /// The name of the model at `key`, which the weights of the user's model may give in place of the config.
  std::string name_at(const std::string& key) const {
    for (const Value* options : {find_key(given_, key), find_key(config_, key)}) {
      if (options != nullptr && component_name(*options) != nullptr) return *component_name(*options);
    }
    return model_ ? model_->name : "";
  }

  std::string description_at(const std::string& key, const std::string& weights_key) const {
    const Value* weights = find_key(given_, weights_key);
    if (weights == nullptr || (model_ && !model_->weights.empty())) weights = find_key(config_, weights_key);
    return NamedModel{.name = name_at(key), .weights = weights && weights->is_scalar() ? weights->text : ""}
        .description();
  }

  void write_size() {
    merge_at(config_, kImageSize, OptionType<Size>::write(size_));
    notes_.push_back(concat("size: ", size_.text(), is_size_given_ ? ", as given" : "",
                            is_crop_ ? ", cropped from" : ", for", " images of usually ",
                            data_.facts.usual_size.height, 'x', data_.facts.usual_size.width));
  }

  void write_length() {
    merge_at(config_, kBatchSize, OptionType<int64_t>::write(recipes_batch_size()));
    if (is_crop_) merge_at(config_, kRepeats, OptionType<int64_t>::write(repeats()));
    if (request_.epochs || length_)
      merge_at(config_, kRunLength, OptionType<Length>::write(recipes_length()));
    notes_.push_back(concat("length: ", length().text(), ", in batches of ", counted(batch_size(), "image")));
  }

  const TrainRequest& request_;
  const Value& given_;
  const DataPlan& data_;
  std::optional<NamedModel> model_;
  Facts facts_;
  Value config_;
  Size size_;
  bool is_size_given_ = false;
  bool is_crop_ = false;
  std::optional<LengthRule> length_;
  std::vector<std::string> notes_;
};

}  // namespace

RecipeChoice choose_recipe(const Rules& rules, const TrainRequest& request, const Value& given,
                           const DataPlan& data, const Registry& registry) {
  return RecipeChooser(request, given, data, model_of_request(request, given, data.facts, rules, registry))
      .choose(rules, registry);
}

}  // namespace dtengine
