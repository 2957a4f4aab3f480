#pragma once

#include "../zoo/network.h"

namespace zoo {

struct VitOptions : HeadOptions {
  std::string variant = "small";
  std::string form = "vit";
  std::optional<int> patch_size;
  std::optional<int> image_size;
  int register_tokens = 0;
  std::string pooling = "token";
  std::optional<int> width;
  std::optional<int> depth;
  std::optional<int> heads;
  std::optional<int> mlp_width;
  bool qkv_bias = true;
  double norm_eps = 1e-6;
  bool antialias = true;
  DropPathOption drop_path;

  struct Shape {
    int64_t width;
    int64_t depth;
    int64_t heads;
    int64_t mlp_width;

    bool operator==(const Shape&) const = default;
  };

  void declare(dtengine::Schema& schema);

  Shape shape() const;
  int64_t patch() const {
    return patch_size.value_or(form == "dinov2" || variant == "huge" || variant == "giant" ? 14 : 16);
  }
  /// The side of the stored position embeddings.
  int64_t grid() const {
    return std::max<int64_t>(image_size.value_or(form == "dinov2" ? 518 : 224) / patch(), 1);
  }
  bool is_distilled() const { return form == "deit_distilled"; }
  bool has_swiglu() const { return form == "dinov2" && variant == "giant"; }
  std::optional<double> layer_scale() const {
    return form == "dinov2" ? 1e-5 : form == "deit3" ? std::optional(1e-6) : std::nullopt;
  }
  /// The class token, and any for distillation or as registers.
  int64_t prefix_tokens() const { return 1 + (is_distilled() ? 1 : 0) + register_tokens; }
  /// How many of those have a position embedding.
  int64_t positioned_prefix() const { return form == "deit3" || register_tokens > 0 ? 0 : prefix_tokens(); }
};

Architectures vit_architectures(const WeightsOrigin& origin);

}  // namespace zoo
