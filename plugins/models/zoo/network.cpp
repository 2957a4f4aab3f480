#include "network.h"

#include <cstdlib>
#include <regex>

namespace zoo {
namespace {

constexpr const char* kArguments = "model_args.";

/// The parts of ZCls's blocks, as those of `repvgg`, `acblock` and `dbb`. A longer name comes before its
/// start.
std::string with_our_blocks(std::string name) {
  static const std::vector<std::pair<std::string, std::string>> kParts = {
      {"rbr_dense", "kxk"},
      {"rbr_1x1", "1x1"},
      {"rbr_identity", "identity.bn"},
      {"square_conv", "kxk.conv"},
      {"square_bn", "kxk.bn"},
      {"ver_conv", "kx1.conv"},
      {"ver_bn", "kx1.bn"},
      {"hor_conv", "1xk.conv"},
      {"hor_bn", "1xk.bn"},
      {"dbb_origin", "kxk"},
      {"dbb_1x1", "1x1"},
      {"dbb_avg.conv", "average.1x1.conv"},
      {"dbb_avg.bn", "average.1x1"},
      {"dbb_avg.avgbn", "average.bn"},
      {"dbb_1x1_kxk.idconv1", "1x1_kxk.1x1.conv"},
      {"dbb_1x1_kxk.conv1", "1x1_kxk.1x1.conv"},
      {"dbb_1x1_kxk.bn1", "1x1_kxk.1x1"},
      {"dbb_1x1_kxk.conv2", "1x1_kxk.conv"},
      {"dbb_1x1_kxk.bn2", "1x1_kxk.bn"}};
  for (const auto& [theirs, ours] : kParts) {
    if (const size_t at = name.find('.' + theirs + '.'); at != std::string::npos)
      name.replace(at + 1, theirs.size(), ours);
  }
  return name;
}

/// One framework has a linear layer where another has a 1x1 convolution.
at::Tensor with_rank_of(at::Tensor given, const at::Tensor& own) {
  while (given.dim() > std::max<int64_t>(own.dim(), 1) && given.size(-1) == 1) given = given.squeeze(-1);
  const bool is_pointwise = own.dim() == 4 && own.size(2) * own.size(3) == 1;
  return given.dim() == 2 && is_pointwise ? given.unsqueeze(2).unsqueeze(3) : given;
}

/// ZCls's fusion leaves a convolution with a bias and no norm. Ours then only adds that bias.
void move_biases_to_norms(const torch::nn::Module& model, NamedTensors& weights) {
  std::map<const torch::nn::Module*, std::string> names;
  for (const auto& item : model.named_modules("", /*include_self=*/false))
    names[item.value().get()] = item.key();
  for (const auto& [conv, layer] : dtengine::conv_layers(model)) {
    const auto* norm = layer->norm() ? layer->norm()->as<dtengine::BatchNorm>() : nullptr;
    if (norm == nullptr || layer->shape().bias || !weights.contains(conv + ".bias") ||
        weights.contains(names.at(norm) + ".weight"))
      continue;
    const at::Tensor bias = weights.extract(conv + ".bias").mapped().to(at::kDouble);
    weights[names.at(norm) + ".weight"] = at::ones_like(bias);
    weights[names.at(norm) + ".bias"] = bias;
    weights[names.at(norm) + ".running_mean"] = at::zeros_like(bias);
    weights[names.at(norm) + ".running_var"] = at::full_like(bias, 1 - norm->settings().eps);
  }
}

}  // namespace

int64_t rounded_width(double width, int64_t multiple) {
  const int64_t nearest =
      std::max((static_cast<int64_t>(width) + (multiple / 2)) / multiple * multiple, multiple);
  return static_cast<double>(nearest) < 0.9 * width ? nearest + multiple : nearest;
}

std::string list_pattern(const std::vector<int64_t>& numbers) {
  return std::regex_replace(list_text(numbers), std::regex(R"([\[\]])"), R"(\$&)");
}

double stated_number(const WeightsOrigin& origin, const std::string& key, double otherwise) {
  const std::string text = origin.setting(key);
  if (text.empty()) return otherwise;
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(number >= 0 && number <= 1e6))
    throw dtengine::InputError(concat("the weights state ", key, ": ", text.substr(0, 100),
                                      ", which is not a number from 0 to a million"));
  return number;
}

Architectures with_stated_options(Architectures known, const WeightsOrigin& origin,
                                  const std::map<std::string, std::string>& options) {
  for (const auto& [key, option] : options) {
    if (!origin.settings.contains(key)) continue;
    for (auto& [name, own] : known) own[option] = origin.setting(key);
  }
  return known;
}

void Aliases::alias_layer(const LayerNames& foreign, const LayerNames& own) {
  alias(foreign.conv, own.conv);
  alias(foreign.norm, own.norm);
}

std::string Aliases::translate(const torch::nn::Module& module, std::string name) {
  if (const auto* list = dynamic_cast<const Aliases*>(&module)) {
    for (size_t end = name.size(); end > 0 && end != std::string::npos; end = name.rfind('.', end - 1)) {
      const auto found = list->aliases_.find(name.substr(0, end));
      if (found == list->aliases_.end()) continue;
      name.replace(0, end, found->second);
      break;
    }
  }
  const size_t dot = name.find('.');
  const auto children = module.named_children();
  const auto* child = dot == std::string::npos ? nullptr : children.find(name.substr(0, dot));
  return child == nullptr ? name : name.substr(0, dot + 1) + translate(**child, name.substr(dot + 1));
}

void HeadOptions::declare(dtengine::Schema& schema) {
  schema.add("dropout", dropout, "probability of dropping each feature before the last layer")
      .at_least(0)
      .below(1);
  ClassifierOptions::declare(schema);
}

void DropPathOption::declare(dtengine::Schema& schema) {
  schema
      .add("drop_path", rate,
           "stochastic depth: probability that an image skips the last block; it is lower for earlier blocks")
      .at_least(0)
      .below(1);
}

NamedTensors Network::adapt(NamedTensors weights) const {
  auto own = named_parameters();
  own.update(named_buffers());
  NamedTensors renamed;
  for (auto& [given, tensor] : weights) {
    const std::string name = own.contains(given) ? given : with_our_blocks(translate(*this, given));
    renamed[name] = own.contains(name) && own[name].defined() ? with_rank_of(tensor, own[name]) : tensor;
  }
  move_biases_to_norms(*this, renamed);
  return renamed;
}

NamedTensors Network::adapt_from(NamedTensors weights, const WeightsOrigin& origin) const {
  // Where a file states nothing, its name may still give it away.
  static const std::regex kLookalikes(
      R"((^|[^a-z])tf_(mobile|efficient)net|resnex?t(aa|blur)\d|caffe|_msra)");
  const std::string& stated = origin.architecture;
  const bool is_other =
      stated.empty()
          ? std::regex_search(origin.name, kLookalikes) && !architectures_.starts_with("tf_")
          : !architectures_.empty() &&
                !std::regex_match(stated.substr(0, 100), std::regex(architectures_, std::regex::icase));
  if (is_other) {
    throw dtengine::InputError(
        concat("the weights are of the architecture '", stated.empty() ? origin.name : stated,
               "', which this model does not compute, even where its tensors fit; use other weights"));
  }
  for (const auto& [key, value] : origin.settings) {
    const std::string shown = value.substr(0, 100);
    const bool is_computed = settings_.contains(key) ? std::regex_match(shown, std::regex(settings_.at(key)))
                                                     : !key.starts_with(kArguments);
    if (architectures_.empty() || is_computed) continue;
    throw dtengine::InputError(concat("the weights are of an architecture with ", key, ": ", shown,
                                      ", which this model does not compute; use other weights"));
  }
  return adapt(std::move(weights));
}

void Network::require_arguments(const std::map<std::string, std::string>& patterns) {
  for (const auto& [key, pattern] : patterns) require_setting(kArguments + key, pattern);
}

std::map<std::string, std::string> Network::usual_settings() {
  std::map<std::string, std::string> patterns = {{"hidden_act", "relu"},
                                                 {"downsample_in_bottleneck", "false"},
                                                 {"downsample_in_first_stage", "false"},
                                                 {"global_pool", "avg"},
                                                 {"style", "pytorch"},
                                                 {"model_args.output_stride", "32"},
                                                 {"model_args.global_pool", "avg"},
                                                 {"model_args.act_layer", "relu"},
                                                 {"model_args.norm_layer", "batchnorm(2d)?"},
                                                 {"model_args.pad_type", ""}};
  // With any of these, transformers builds other layers than those of the architecture.
  for (const char* key : {"auto_map", "quantization_config", "pruned_heads", "per_layer_config"})
    patterns[key] = "";
  // These act only in training or on fresh weights, or loading fits the model to them.
  for (const char* key : {"drop_rate",
                          "drop_path_rate",
                          "drop_connect_rate",
                          "drop_block_rate",
                          "drop_block_size",
                          "pos_drop_rate",
                          "patch_drop_rate",
                          "proj_drop_rate",
                          "attn_drop_rate",
                          "bn_momentum",
                          "zero_init_last",
                          "weight_init",
                          "fix_init",
                          "head_init_scale",
                          "num_classes",
                          "img_size",
                          "pretrained",
                          "exportable",
                          "scriptable",
                          "no_jit",
                          "pretrained_strict",
                          "device",
                          "dtype"})
    patterns[concat(kArguments, key)] = kAnyValue;
  for (const char* key : {"num_channels", "model_args.in_chans"}) patterns[key] = "1|3";
  return patterns;
}

void Network::start_like_a_transformer() {
  for (const auto& item : named_parameters()) {
    if (item.key().ends_with(".weight") && item->dim() > 1) item->detach().normal_(0, 0.02);
    if (item.key().ends_with(".bias")) item->detach().zero_();
  }
}

}  // namespace zoo
