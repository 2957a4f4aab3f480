#include "transformers_format.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <regex>

#include "../transformers_detectors.h"
#include "../zoo/network.h"
#include "options.h"

namespace dfine {
namespace {

using dtengine::concat;
using dtengine::NamedTensors;
using dtengine::WeightsOrigin;
using zoo::stated_number;
using OptionTexts = dtengine::Architectures::mapped_type;

constexpr const char* kModelType = "d_fine";
constexpr size_t kMaxShownLength = 100;

int64_t stated_count(const WeightsOrigin& origin, const std::string& key, int64_t otherwise) {
  return static_cast<int64_t>(stated_number(origin, key, static_cast<double>(otherwise)));
}

OptionTexts shape_options(const Shape& shape) {
  return {{"encoder_width", concat(shape.encoder_width)},
          {"encoder_mlp_width", concat(shape.encoder_mlp_width)},
          {"branch_width", concat(shape.branch_width)},
          {"branch_depth", concat(shape.branch_depth)},
          {"decoder_width", concat(shape.decoder_width)},
          {"decoder_mlp_width", concat(shape.decoder_mlp_width)},
          {"decoder_layers", concat(shape.decoder_layers)},
          {"heads", concat(shape.heads)},
          {"points", zoo::list_text(shape.points)}};
}

/// A key that the config leaves out has transformers' default.
OptionTexts stated_shape(const WeightsOrigin& origin) {
  const int64_t width = stated_count(origin, "encoder_hidden_dim", 256);
  const std::string points = origin.setting("decoder_n_points", "4");
  const bool has_list = points.starts_with('[');
  OptionTexts options = shape_options(
      {.encoder_width = width,
       .encoder_mlp_width = stated_count(origin, "encoder_ffn_dim", 1024),
       .branch_width = static_cast<int64_t>(stated_number(origin, "hidden_expansion", 1) *
                                            static_cast<double>(width) / 2),
       // Python rounds a half to the even number, as `nearbyint` does.
       .branch_depth = static_cast<int64_t>(std::nearbyint(3 * stated_number(origin, "depth_mult", 1))),
       .decoder_width = stated_count(origin, "d_model", 256),
       .decoder_mlp_width = stated_count(origin, "decoder_ffn_dim", 1024),
       .decoder_layers = stated_count(origin, "decoder_layers", 6),
       .heads = stated_count(origin, "decoder_attention_heads", 8),
       .points = std::vector(stated_count(origin, "num_feature_levels", 3),
                             has_list ? 0 : static_cast<int>(stated_count(origin, "decoder_n_points", 4)))});
  if (has_list) options["points"] = points;
  return options;
}

void require_known_arithmetic(const WeightsOrigin& origin) {
  if (origin.architecture.empty()) return;
  if (origin.architecture != kModelType) {
    throw dtengine::InputError(
        concat("the weights are of the architecture '", origin.architecture,
               "', and not D-FINE; a classifier's weights go in model.backbone.weights"));
  }
  const int64_t last_map = stated_count(origin, "num_feature_levels", 3) - 1;
  const std::map<std::string, std::string> patterns = {
      {"activation_function", "silu|swish"},
      {"auto_map", ""},
      {"batch_norm_eps", "1e-05"},
      {"decoder_activation_function", "relu"},
      {"decoder_method", "default"},
      {"decoder_offset_scale", "0.5"},
      {"encode_proj_layers", zoo::list_pattern({last_map})},
      {"encoder_activation_function", "gelu"},
      {"encoder_attention_heads", concat(stated_count(origin, "decoder_attention_heads", 8))},
      {"encoder_layers", "1"},
      {"eval_idx", concat("-1|", stated_count(origin, "decoder_layers", 6) - 1)},
      {"eval_size", ""},  // With it, transformers leaves the position embeddings out in evaluation.
      {"layer_norm_eps", "1e-05"},
      {"learn_initial_query", "false"},
      {"lqe_hidden_dim", "64"},
      {"lqe_layers", "2"},
      {"max_num_bins", "32"},
      {"normalize_before", "false"},
      {"positional_encoding_temperature", "10000(\\.0)?"},
      {"quantization_config", ""},
      {"top_prob_values", "4"},
      {"use_focal_loss", "true"}};
  for (const auto& [key, pattern] : patterns) {
    const std::string value = origin.setting(key).substr(0, kMaxShownLength);
    if (value.empty() || std::regex_match(value, std::regex(pattern))) continue;
    throw dtengine::InputError(concat("the weights are of a D-FINE with ", key, ": ", value,
                                      ", which this model does not compute; use other weights"));
  }
}

/// It takes the spellings of transformers 4, which its files still have, and those of its modules since 5.
std::string our_name(std::string name) {
  static const std::vector<std::pair<std::regex, const char*>> kRenames = [] {
    std::vector<std::pair<std::regex, const char*>> renames;
    for (const auto& [theirs, ours] :
         {std::pair(R"(^encoder_input_proj\.(\d+)\.0\.)", "encoder.input_proj.$1.conv."),
          {R"(^encoder_input_proj\.(\d+)\.1\.)", "encoder.input_proj.$1.norm."},
          {R"(^decoder_input_proj\.(\d+)\.0\.)", "encoder.output_proj.$1.conv."},
          {R"(^decoder_input_proj\.(\d+)\.1\.)", "encoder.output_proj.$1.norm."},
          {R"(^encoder\.(encoder|aifi)\.0\.layers\.0\.)", "encoder.aifi."},
          {R"(\.o_proj\.)", ".out_proj."},
          {R"((aifi|layers\.\d+)\.(fc1|mlp\.layers\.0)\.)", "$1.mlp.fc1."},
          {R"((aifi|layers\.\d+)\.(fc2|mlp\.layers\.1)\.)", "$1.mlp.fc2."},
          {R"((bottlenecks\.\d+)\.conv1\.)", "$1.kxk."},
          {R"((bottlenecks\.\d+)\.conv2\.)", "$1.1x1."},
          {R"(\.(kxk|1x1)\.norm\.)", ".$1.bn."},
          {R"(^enc_output\.0\.)", "selector.proj."},
          {R"(^enc_output\.1\.)", "selector.norm."},
          {R"(^enc_score_head\.)", "selector.class_embed."},
          {R"(^enc_bbox_head\.)", "selector.bbox_embed."},
          {R"(^(class|bbox)_embed\.)", "decoder.$1_embed."}})
      renames.emplace_back(theirs, ours);
    return renames;
  }();
  if (name.size() > 2 * kMaxShownLength) return name;  // The regular expressions recurse.
  for (const auto& [theirs, ours] : kRenames) name = std::regex_replace(name, theirs, ours);
  return name;
}

}  // namespace

dtengine::Architectures transformers_architectures(const WeightsOrigin& origin) {
  // Other architectures use the same keys with other types.
  if (origin.architecture != kModelType) return {{kModelType, {}}};
  std::vector<OptionTexts> candidates;
  for (const Variant& variant : variants()) {
    const OptionTexts usual = shape_options(variant.shape);
    OptionTexts& options = candidates.emplace_back(stated_shape(origin));
    std::erase_if(options, [&](const auto& option) { return usual.at(option.first) == option.second; });
    options["variant"] = variant.name;
  }
  OptionTexts nearest = std::ranges::min(candidates, {}, [](const OptionTexts& each) { return each.size(); });
  const int64_t queries = stated_count(origin, "num_queries", DfineOptions::kUsualQueries);
  if (queries != DfineOptions::kUsualQueries) nearest["queries"] = concat(queries);
  return {{kModelType, nearest}};
}

NamedTensors from_transformers(const NamedTensors& weights, const WeightsOrigin& origin,
                               const dtengine::Model& backbone) {
  require_known_arithmetic(origin);
  NamedTensors renamed = detectors::rename_tensors(weights, origin, backbone, our_name);
  // A model that was trained without denoising has no embeddings for it, and predicts without them.
  const auto head = renamed.find("selector.class_embed.weight");
  if (head != renamed.end() && head->second.dim() == 2)
    renamed.try_emplace("denoising_class_embed.weight",
                        at::zeros({head->second.size(0) + 1, head->second.size(1)}));
  return renamed;
}

}  // namespace dfine
