"""Each key of the Hub's config files that we follow: logits from an image file, beside its library's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import Tensor, nn

from parity import Finding, relative_error, save
from parity.zoo import like_trained
from peer import PROGRAMS, Config, output_of

CLASSES = 10
# Resampling agrees with Pillow's to a level in 255.
LIMIT = 3e-3
SMALL_VIT: Config = {"embed_dim": 24, "depth": 2, "num_heads": 2, "mlp_ratio": 3, "patch_size": 8}
SIZES: Config = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}
FIXED_SIZE: Config = {"input_size": [3, 32, 32], "fixed_input_size": True}
# Random deep networks amplify a level, so the keys of their arithmetic are tried on the picture's own pixels.
UNRESIZED: Config = {"input_size": [3, 75, 113], "crop_mode": "squash", "crop_pct": 1.0}

# The architecture, its model_args, and its pretrained_cfg.
TIMM: tuple[tuple[str, Config, Config], ...] = (
    ("vit_tiny_patch16_224", SMALL_VIT, FIXED_SIZE),
    ("vit_tiny_patch16_224", SMALL_VIT | {"global_pool": "avg", "qkv_bias": False}, FIXED_SIZE),
    ("deit3_small_patch16_224", SMALL_VIT | {"img_size": [32, 32]}, {"input_size": [3, 32, 32]}),
    ("vit_tiny_patch16_224", SMALL_VIT, FIXED_SIZE | {"crop_mode": "border", "crop_pct": 1.0}),
    ("vit_tiny_patch16_224", SMALL_VIT, FIXED_SIZE | {"crop_mode": "border", "mean": [0.1, 0.5, 0.9]}),
    ("vit_tiny_patch16_224", SMALL_VIT, FIXED_SIZE | {"crop_mode": "squash", "interpolation": "nearest"}),
    ("vit_tiny_patch16_224", SMALL_VIT, FIXED_SIZE | {"crop_pct": 1.15, "interpolation": "lanczos"}),
    # Older versions of timm use this filter for a size that is not a square, whatever the config says.
    ("resnet18", {}, {"input_size": [3, 64, 96], "interpolation": "bilinear"}),
    ("resnet18", {}, {"input_size": [3, 96, 64], "crop_mode": "border"}),
    ("resnet50", {"cardinality": 4, "base_width": 8}, {}),
    ("convnext_atto", {"norm_eps": 0.1, "conv_mlp": False}, {}),
    ("efficientnet_b0", {"bn_eps": 0.01, "pad_type": "same"}, {}),
    ("tf_efficientnet_b0", {"pad_type": ""}, {}),
    ("mobilenetv1_100", {"bn_eps": 0.01, "act_layer": "relu"}, {}),
    ("mobilenetv2_050", {"bn_eps": 0.01}, {}),
    ("mobilenetv3_small_100", {"bn_eps": 0.01}, {}),
    ("mnasnet_050", {"bn_eps": 0.01}, {}),
)

PROCESSORS: tuple[Config, ...] = (
    {"size": 32, "do_center_crop": None, "crop_size": None, "do_pad": None},
    {"size": {"shortest_edge": 32}},
    {"size": [24, 40], "resample": 0},
    {"size": 32, "resample": 1},
    {"size": 32, "resample": 4},
    {"size": 32, "resample": 5},
    {"size": 35, "do_center_crop": True, "crop_size": 32},
    {"size": 32, "rescale_factor": 1 / 127.5},
    {"size": 32, "do_rescale": False, "image_mean": [100.0, 110.0, 120.0], "image_std": [50.0, 60.0, 70.0]},
    {"size": 32, "do_normalize": False},
    {"do_resize": False},
    {"image_processor_type": "DeiTImageProcessor"},
    {"image_processor_type": "BitImageProcessor"},
    {"image_processor_type": "CLIPImageProcessor", "size": 39, "crop_size": 32},
    {"image_processor_type": "ConvNextImageProcessor"},
    {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 32},
    {"image_processor_type": "ConvNextImageProcessor", "size": 32, "crop_pct": 0.82},
)


def write_picture(path: Path) -> Image.Image:
    """It has enough detail for a shift of one pixel, or another filter, to change the logits."""
    coarse = torch.rand(1, 3, 13, 19)
    levels = nn.functional.interpolate(coarse, size=(75, 113), mode="bilinear") + 0.3 * torch.rand(3, 75, 113)
    picture = Image.fromarray((levels[0] * 196).byte().permute(1, 2, 0).numpy())
    picture.save(path)
    return picture


def prediction(repository: Path, *flags: str) -> dict[str, Any]:
    image = repository.parent / "picture.png"
    answer: dict[str, Any] = json.loads(
        output_of(PROGRAMS / "dtengine", "predict", repository, image, "--json", "--logits", *flags)
    )
    return answer


def compare(title: str, repository: Path, expected: Tensor, limit: float = LIMIT) -> Finding:
    ours = torch.tensor([prediction(repository)["logits"]])
    return Finding(title, relative_error(ours, expected.detach()), limit)


def shaken(model: nn.Module) -> nn.Module:
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model.eval()


def check_timms_keys(folder: Path, picture: Image.Image) -> Iterator[Finding]:
    repository = folder / "timm"
    repository.mkdir()
    for name, arguments, pretrained in TIMM:
        config = {
            "architecture": name,
            "num_classes": CLASSES,
            "model_args": arguments,
            "pretrained_cfg": pretrained or UNRESIZED,
        }
        (repository / "config.json").write_text(json.dumps(config))
        model = timm.create_model(f"local-dir:{repository}")
        model = shaken(model) if "patch" in name else like_trained(model, 64).eval()
        save(model.state_dict(), repository / "model.safetensors")
        images = create_transform(**resolve_model_data_config(model))(picture)[None]
        stated = arguments | pretrained
        shown = {key: value for key, value in stated.items() if key not in SMALL_VIT | FIXED_SIZE}
        yield compare(f"timm {name} {shown}", repository, model(images), LIMIT if pretrained else 1e-4)


def check_processors(folder: Path, picture: Image.Image) -> Iterator[Finding]:
    repository = folder / "processed"
    config = transformers.ViTConfig(intermediate_size=40, patch_size=8, **SIZES | {"num_labels": CLASSES})
    model: Any = shaken(transformers.ViTForImageClassification(config))
    model.save_pretrained(repository)
    for keys in PROCESSORS:
        (repository / "preprocessor_config.json").write_text(json.dumps(keys))
        # The default backend, torchvision, lacks these two filters.
        backend = "pil" if keys.get("resample") in (4, 5) else None
        processor = transformers.AutoImageProcessor.from_pretrained(repository, backend=backend)
        images = processor(picture, return_tensors="pt")
        yield compare(f"processor {keys}", repository, model(**images, interpolate_pos_encoding=True).logits)


def check_transformers_configs(folder: Path, picture: Image.Image) -> Iterator[Finding]:
    """Each has two classes without names, and is saved both in shards and as a state_dict."""
    configs: dict[str, Any] = {
        "multi-label ViT": transformers.ViTConfig(
            intermediate_size=40, layer_norm_eps=0.1, problem_type="multi_label_classification", **SIZES
        ),
        "DINOv2, mlp_ratio": transformers.Dinov2Config(mlp_ratio=3, patch_size=8, qkv_bias=False, **SIZES),
        "DINOv2, SwiGLU": transformers.Dinov2Config(mlp_ratio=5, use_swiglu_ffn=True, patch_size=8, **SIZES),
        "DINOv2 with registers": transformers.Dinov2WithRegistersConfig(num_register_tokens=2, **SIZES),
        "narrow ResNet": transformers.ResNetConfig(
            embedding_size=24, hidden_sizes=[16, 32, 64, 128], depths=[2, 2, 2, 2], layer_type="basic"
        ),
    }
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    images = processor(picture, return_tensors="pt")
    for title, config in configs.items():
        model: Any = shaken(transformers.AutoModelForImageClassification.from_config(config))
        expected = model(**images).logits
        shards, whole = folder / f"{title}, shards", folder / f"{title}, state_dict"
        config.save_pretrained(whole)
        torch.save(model.state_dict(), whole / "pytorch_model.bin")
        model.save_pretrained(shards, max_shard_size="20KB")
        for repository in (shards, whole):
            processor.save_pretrained(repository)
            yield compare(f"transformers' {repository.name}", repository, expected)
        scores = transformers.pipeline("image-classification", str(shards))(picture)
        without_threshold = ["--min-score", "0"] if config.problem_type else []
        best = prediction(shards, *without_threshold)["classes"][0]
        yield Finding(f"{title}: top probability", abs(best["score"] - scores[0]["score"]), LIMIT)


def check_keys(folder: Path) -> Iterator[Finding]:
    picture = write_picture(folder / "picture.png")
    yield from check_timms_keys(folder, picture)
    yield from check_processors(folder, picture)
    yield from check_transformers_configs(folder, picture)
