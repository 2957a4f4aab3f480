"""Each workload as a PyTorch user would write it. Imports are late: the basic ResNets need only torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from bench.workloads import OBJECTS, Setting
from peer import Config
from peer.models import avoid_strided_1x1_crash, basic_resnet

Loss = Callable[[nn.Module, Tensor], Tensor]


@dataclass
class Task:
    model: nn.Module
    images: Tensor
    loss: Loss
    compilable: list[nn.Module]  # The parts whose shapes do not change.


def torchvision_model(name: str, norm: str | None) -> nn.Module:
    import torchvision

    layers = {"group": partial(nn.GroupNorm, 32), "frozen": torchvision.ops.FrozenBatchNorm2d}
    model: nn.Module = torchvision.models.get_model(name, **({"norm_layer": layers[norm]} if norm else {}))
    return model


def classifier(setting: Setting) -> nn.Module:
    """For inference, its branches are fused, and its norms are folded unless it is timm's."""
    workload = setting.workload
    library, _, name = str(workload.peer).partition("/")
    model: nn.Module
    if library == "timm":
        import timm.utils.model

        sized: Config = {"img_size": setting.pixels} if workload.model["name"] == "vit" else {}
        model = timm.create_model(name, num_classes=workload.classes, **sized)
        return timm.utils.model.reparameterize_model(model.eval()) if setting.infers else model
    if library == "torchvision":
        model = torchvision_model(name, workload.model.get("norm"))
    elif library == "unet":
        from peer.unet import Unet

        model = Unet(workload.classes)
    else:
        model = basic_resnet(workload.model["depth"], workload.classes)
    if setting.infers:
        from torch.fx.experimental.optimization import fuse

        return fuse(model.eval())
    return model


def random_boxes(pixels: int) -> Tensor:
    """About as large as those of `scenes`."""
    sizes = torch.empty(OBJECTS, 2).uniform_(0.35, 0.9) * pixels / OBJECTS**0.5
    corners = torch.rand(OBJECTS, 2) * (pixels - sizes)
    return torch.cat([corners, corners + sizes], 1)


def ssd_loss(setting: Setting) -> Loss:
    """Boxes are matched beforehand, as NVIDIA's loader does it, so that is not timed."""
    from torchvision import ops

    from peer.ssd import default_boxes

    defaults = default_boxes().float()
    all_labels, all_targets = [], []
    for _ in range(setting.batch):
        boxes = random_boxes(300) / 300
        overlaps = ops.box_iou(boxes, ops.box_convert(defaults, "cxcywh", "xyxy"))
        best, owners = overlaps.max(0)
        best[overlaps.argmax(1)], owners[overlaps.argmax(1)] = 1, torch.arange(OBJECTS)
        all_labels.append((torch.randint(setting.workload.classes, (OBJECTS,)) + 1)[owners] * (best > 0.5))
        wanted = ops.box_convert(boxes, "xyxy", "cxcywh")[owners]
        shifts = 10 * (wanted[:, :2] - defaults[:, :2]) / defaults[:, 2:]
        all_targets.append(torch.cat([shifts, 5 * (wanted[:, 2:] / defaults[:, 2:]).log()], 1))
    labels, targets = (torch.stack(parts).to(setting.device) for parts in (all_labels, all_targets))
    is_object = labels > 0

    def loss(model: nn.Module, images: Tensor) -> Tensor:
        offsets, logits = model(images)
        of_boxes = nn.functional.smooth_l1_loss(offsets, targets, reduction="none").sum(2) * is_object
        of_classes = nn.functional.cross_entropy(logits.mT, labels, reduction="none")
        ranks = of_classes.detach().masked_fill(is_object, 0).argsort(1, descending=True).argsort(1)
        counts = is_object.sum(1)
        counted = is_object | (ranks < 3 * counts[:, None])
        return ((of_boxes + of_classes * counted).sum(1) / counts).mean()

    return loss


def mask_rcnn_loss(setting: Setting) -> Loss:
    pixels = setting.pixels
    targets = []
    for _ in range(setting.batch):
        boxes = random_boxes(pixels)
        masks = torch.zeros(OBJECTS, pixels, pixels, dtype=torch.uint8)
        for mask, (left, top, right, bottom) in zip(masks, boxes.int(), strict=True):
            mask[top:bottom, left:right] = 1
        target = {
            "boxes": boxes,
            "masks": masks,
            "labels": torch.randint(setting.workload.classes, (OBJECTS,)) + 1,
        }
        targets.append({name: tensor.to(setting.device) for name, tensor in target.items()})
    return lambda model, images: torch.stack(list(model(list(images), targets).values())).sum()


def transformers_loss(setting: Setting) -> Loss:
    """The model has its own matching and losses."""
    from torchvision import ops

    labels = [
        {
            "boxes": ops.box_convert(random_boxes(1), "xyxy", "cxcywh").to(setting.device),
            "class_labels": torch.randint(setting.workload.classes, (OBJECTS,), device=setting.device),
        }
        for _ in range(setting.batch)
    ]
    return lambda model, images: model(images, labels=labels).loss


def dfine_task(setting: Setting, images: Tensor) -> Task:
    from transformers import DFineForObjectDetection

    from peer.dfine import dfine_config

    workload = setting.workload
    model = DFineForObjectDetection(dfine_config(workload.model["variant"], workload.classes)).train()
    return Task(model, images, transformers_loss(setting), [model.model.backbone, model.model.encoder])


def detr_task(setting: Setting, images: Tensor) -> Task:
    from transformers import DetrConfig, DetrForObjectDetection

    options: Config = {"num_labels": setting.workload.classes, "auxiliary_loss": True}
    model = DetrForObjectDetection(DetrConfig(**options)).train()
    return Task(model, images, transformers_loss(setting), [model.model])


def mask_rcnn_task(setting: Setting, images: Tensor) -> Task:
    from torchvision.models import detection

    rcnn = detection.maskrcnn_resnet50_fpn(weights_backbone=None, min_size=setting.pixels)
    if not images.is_contiguous():  # It makes a batch of its own from the images.
        rcnn.backbone.register_forward_pre_hook(
            lambda _, inputs: inputs[0].contiguous(memory_format=torch.channels_last)
        )
    return Task(
        rcnn, images, mask_rcnn_loss(setting), [rcnn.backbone, rcnn.rpn.head, rcnn.roi_heads.box_head]
    )


def ssd_task(setting: Setting, images: Tensor) -> Task:
    from peer.ssd import Ssd300

    ssd = Ssd300(setting.workload.classes)
    return Task(ssd, images, ssd_loss(setting), [ssd])


def classification_task(setting: Setting, images: Tensor) -> Task:
    """Of images, or of their pixels."""
    model = classifier(setting)
    shape = (setting.batch, *(images.shape[2:] if setting.workload.segments else ()))
    labels = torch.randint(setting.workload.classes, shape, device=setting.device)
    return Task(
        model, images, lambda model, images: nn.functional.cross_entropy(model(images), labels), [model]
    )


def build_task(setting: Setting, *, channels_last: bool) -> Task:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    images = torch.rand(setting.batch, 3, setting.pixels, setting.pixels, device=setting.device)
    detectors = {"ssd": ssd_task, "mask_rcnn": mask_rcnn_task, "detr": detr_task, "dfine": dfine_task}
    build = detectors.get(str(setting.workload.peer), classification_task)
    task = build(setting, images.contiguous(memory_format=layout))
    task.model.to(setting.device)
    if channels_last:
        if setting.device == "cpu" and not setting.infers:
            avoid_strided_1x1_crash(task.model)
        task.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return task
