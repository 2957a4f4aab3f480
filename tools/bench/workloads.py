"""What is timed: each model with its usual input, and the same architecture in another library."""

from dataclasses import dataclass, field

from peer import Config

OBJECTS = 7  # In each of a detector's images.


@dataclass(frozen=True)
class Workload:
    title: str
    model: Config  # As dtengine's config has it.
    peer: str | None  # "timm/NAME", "torchvision/NAME", or a key of bench.peer_tasks.
    cpu_batch: int  # For each rank.
    pixels: int = 224
    gpu_batch: int = 128
    classes: int = 1000
    blocks: list[str] = field(default_factory=list)
    uses_adamw: bool = False  # With clipping, in place of SGD.

    @property
    def segments(self) -> bool:
        return bool(self.model["name"] == "unet")

    @property
    def detects(self) -> bool:
        return "backbone" in self.model and not self.segments

    @property
    def optimizer(self) -> Config:
        """As dtengine's config has it."""
        # A detector's work depends on its proposals, so both sides stay near their starting weights.
        shared = {"lr": 1e-6 if self.detects else 0.01, "weight_decay": 1e-4}
        return shared | (
            {"name": "adamw", "clip_norm": 0.1} if self.uses_adamw else {"name": "sgd", "momentum": 0.9}
        )


def model(name: str, **options: object) -> Config:
    return {"name": name, **options}


RESNET18 = model("resnet", depth=18)
RESNET50 = model("resnet", depth=50)
VIT_SMALL = model("vit", variant="small")
DFINE_NANO = model("dfine", variant="nano", backbone=model("hgnet_v2", variant="b0"))
# transformers always freezes the norms of DETR's backbone.
DETR = model("detr", backbone=RESNET50, freeze_norms=True, freeze_levels=0)

CLASSIC = {
    "resnet20": Workload("ResNet-20", model("resnet", depth=20), "basic_resnet", 128, 32, classes=10),
    "resnet18": Workload("ResNet-18", RESNET18, "basic_resnet", 32),
    "resnet50": Workload("ResNet-50", RESNET50, "torchvision/resnet50", 16),
    "repvgg_a0": Workload(
        "RepVGG-A0", model("repvgg", variant="a0"), "timm/repvgg_a0", 32, blocks=["repvgg"]
    ),
    "mobilenet_v2": Workload("MobileNetV2", model("mobilenet_v2"), "torchvision/mobilenet_v2", 32),
}
# Grouped convolutions, gates, shuffles, another norm, a small batch and a decoder.
ASSORTED = {
    "resnext50": Workload(
        "ResNeXt-50", RESNET50 | {"groups": 32, "width_per_group": 4}, "torchvision/resnext50_32x4d", 8
    ),
    "resnest50": Workload("ResNeSt-50", model("resnest", depth=50), "timm/resnest50d", 8),
    "resnet18_128px": Workload("ResNet-18", RESNET18, "basic_resnet", 4, 128),
    "mobilenet_v3_small": Workload(
        "MobileNetV3-S", model("mobilenet_v3", variant="small"), "torchvision/mobilenet_v3_small", 64
    ),
    "shufflenet_v2": Workload("ShuffleNetV2", model("shufflenet_v2"), "torchvision/shufflenet_v2_x1_0", 32),
    "resnet18_group_norm": Workload(
        "ResNet-18, group norm", RESNET18 | {"norm": "group"}, "torchvision/resnet18", 16
    ),
    "ghostnet": Workload("GhostNet", model("ghostnet"), "timm/ghostnet_100", 32),
    "unet": Workload("U-Net on ResNet-18", model("unet", backbone=RESNET18), "unet", 4, 256, 32, classes=4),
}
FAMILIES = {
    "vit_small_patch16_224": Workload("ViT-S/16", VIT_SMALL, "timm/vit_small_patch16_224", 16),
    "dinov2_small": Workload("DINOv2-S", VIT_SMALL | {"form": "dinov2"}, "timm/vit_small_patch14_dinov2", 8),
    "convnext_tiny": Workload("ConvNeXt-T", model("convnext", variant="tiny"), "timm/convnext_tiny", 16),
    "efficientnet_b0": Workload(
        "EfficientNet-B0", model("efficientnet", variant="b0"), "timm/efficientnet_b0", 32
    ),
    "mobilenet_v1": Workload("MobileNetV1", model("mobilenet_v1"), "timm/mobilenetv1_100", 32),
    "mobilenet_v3_large": Workload(
        "MobileNetV3-L", model("mobilenet_v3", variant="large"), "torchvision/mobilenet_v3_large", 32
    ),
    "mnasnet": Workload("MNASNet-B1", model("mnasnet", variant="b1"), "torchvision/mnasnet1_0", 32),
    "hgnet_v2_b0": Workload("HGNetV2-B0", model("hgnet_v2", variant="b0"), "timm/hgnetv2_b0", 32),
    "sknet50": Workload("SKNet-50", model("sknet", depth=50), "timm/skresnext50_32x4d", 8),
    "seresnet50": Workload("SE-ResNet-50", RESNET50 | {"squeeze_excitation": True}, "timm/seresnet50", 8),
    "resnet50d": Workload("ResNet-50-D", RESNET50 | {"resnet_d": True}, "timm/resnet50d", 8),
    "resnet50_frozen_norm": Workload(
        "ResNet-50, frozen norm", RESNET50 | {"norm": "frozen"}, "torchvision/resnet50", 8
    ),
}
DETECTORS = {
    "ssd300": Workload("SSD300", model("ssd", backbone=RESNET50), "ssd", 8, 300, 32, classes=80),
    "mask_rcnn": Workload(
        "Mask R-CNN R50-FPN", model("mask_rcnn", backbone=RESNET50), "mask_rcnn", 2, 512, 8, classes=90
    ),
    "detr": Workload("DETR R50", DETR, "detr", 2, 512, 16, classes=80, uses_adamw=True),
    "dfine_n": Workload("D-FINE-N", DFINE_NANO, "dfine", 4, 640, 32, classes=80, uses_adamw=True),
}
# No library has these, so they are timed alone, or against an earlier dtengine.
PEERLESS = {
    "shufflenet_v1": Workload("ShuffleNetV1", model("shufflenet_v1"), None, 32),
    "randwire": Workload("RandWire", model("randwire"), None, 16),
    "small_convnet": Workload("small_convnet", model("small_convnet"), None, 256, 32, classes=10),
    "resnet18_acblock": Workload("ResNet-18, ACBlock", RESNET18, None, 8, blocks=["acblock"]),
    "resnet18_dbb": Workload("ResNet-18, DBB", RESNET18, None, 8, blocks=["dbb"]),
    "resnet18_global_context": Workload(
        "ResNet-18, global context", RESNET18 | {"attention": {"type": "global_context"}}, None, 8
    ),
    "vit_small_lora": Workload("ViT-S/16, LoRA", VIT_SMALL, None, 8, blocks=["lora"]),
}
WORKLOADS = CLASSIC | ASSORTED | FAMILIES | DETECTORS | PEERLESS

# Each has a table and a geometric mean of its own.
TRAINING_GROUPS = {
    "classic": list(CLASSIC),
    "assorted": list(ASSORTED),
    "families": list(FAMILIES),
    "detectors": list(DETECTORS),
    "peerless": list(PEERLESS),
}
INFERENCE_GROUPS = {
    "inference": ["resnet18", "resnet50", "mobilenet_v3_large", "efficientnet_b0", "vit_small_patch16_224"]
}
INFERENCE_BATCHES = (1, 16)


@dataclass(frozen=True)
class Setting:
    """What both sides of a comparison are given."""

    name: str
    threads: int
    ranks: int = 1
    device: str = "cpu"
    precision: str = "fp32"
    infers: bool = False  # Otherwise, whole training steps are timed.
    given_batch: int | None = None  # These two replace the workload's.
    given_pixels: int | None = None
    cpu_steps: int = 2  # That are timed in a round.

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def batch(self) -> int:
        usual = self.workload.cpu_batch if self.device == "cpu" else self.workload.gpu_batch
        return self.given_batch or usual

    @property
    def pixels(self) -> int:
        return self.given_pixels or self.workload.pixels

    @property
    def steps(self) -> tuple[int, int]:
        """For warmup, and timed."""
        return (1 + (self.cpu_steps // 4), self.cpu_steps) if self.device == "cpu" else (10, 30)
