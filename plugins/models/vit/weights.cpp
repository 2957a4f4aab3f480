#include "weights.h"

#include "positions.h"

namespace zoo {
namespace {

/// Makes one layer, `whole`, of the `layers` that read the same input. Each name ends with a dot.
void join_layers(NamedTensors& weights, const std::string& block, std::initializer_list<const char*> layers,
                 const char* whole, const char* tensor) {
  std::vector<at::Tensor> parts;
  for (const char* layer : layers) {
    const auto found = weights.find(block + layer + tensor);
    if (found == weights.end() || found->second.dim() == 0 ||
        (!parts.empty() && found->second.sizes() != parts[0].sizes()))
      return;
    parts.push_back(found->second);
  }
  for (const char* layer : layers) weights.erase(block + layer + tensor);
  weights[block + whole + tensor] = at::cat(parts);
}

void fit_positions(NamedTensors& weights, const VitOptions& options) {
  if (!weights.contains("pos_embed") || !weights.contains("cls_token") || weights["pos_embed"].dim() != 3)
    return;
  const at::Tensor given = weights["pos_embed"][0].to(at::kDouble);
  const auto side = static_cast<int64_t>(std::sqrt(given.size(0)));
  int64_t prefix = given.size(0) - (side * side);
  if (side == 0 || weights["cls_token"].numel() != given.size(1)) return;
  const at::Tensor grid =
      PositionResizer(options.antialias)(given.slice(0, prefix), side, options.grid(), options.grid());
  // DINOv2's authors give the class token a position, and the registers none. It only ever adds to that
  // token.
  if (prefix == 1 && options.register_tokens > 0) {
    weights["cls_token"] = weights["cls_token"] + given[0];
    prefix = 0;
  }
  weights["pos_embed"] = at::cat({given.slice(0, 0, prefix), grid}).unsqueeze(0);
}

}  // namespace

void convert_vit_weights(NamedTensors& weights, const VitOptions& options) {
  for (int64_t block = 0; block < options.shape().depth; ++block) {
    const std::string path = concat("blocks.", block, '.');
    for (const char* tensor : {"weight", "bias"}) {
      join_layers(weights, path, {"attn.query.", "attn.key.", "attn.value."}, "attn.qkv.", tensor);
      join_layers(weights, path, {"mlp.gate_proj.", "mlp.up_proj."}, "mlp.fc1.", tensor);
    }
  }
  fit_positions(weights, options);
  weights.erase("mask_token");  // Only pretraining masks patches.
}

}  // namespace zoo
