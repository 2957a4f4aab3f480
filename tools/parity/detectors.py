"""SSD beside an implementation of its own, and Mask R-CNN beside torchvision's."""

import copy
import json
from collections.abc import Iterator
from pathlib import Path

import numpy
import torch
from pycocotools import mask as run_lengths
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms import functional

from parity import EXACT, Finding, Tensors, enliven, probe, relative_error, worst_error
from peer import PROGRAMS, Config, output_of, ssd, write_config

BACKBONE = {"name": "resnet", "depth": 50}


def random_batch(sizes: list[tuple[int, int]], objects: list[int], classes: int) -> Tensors:
    batch = {"images": torch.randn(len(sizes), 3, *sizes[0]).double(), "sizes": torch.tensor(sizes)}
    for image, ((height, width), count) in enumerate(zip(sizes, objects, strict=True)):
        corners = torch.rand(count, 2) * torch.tensor([width, height]) * 0.5
        sides = (torch.rand(count, 2) * 0.45 + 0.05) * torch.tensor([width, height])
        batch[f"{image}/boxes"] = torch.cat([corners, corners + sides], 1).double()
        batch[f"{image}/labels"] = torch.randint(classes, (count,))
        batch[f"{image}/masks"] = (torch.rand(count, height, width) > 0.5).byte()
    return batch


def gradients(model: nn.Module) -> Tensors:
    return {f"gradient/{name}": each.grad for name, each in model.named_parameters() if each.grad is not None}


def parameter_count(folder: Path, config: Config) -> int:
    info = output_of(PROGRAMS / "dtengine", "info", write_config(folder, config), "--json", "--size", "300")
    return int(json.loads(info)["parameters"])


def check_ssd(folder: Path) -> Iterator[Finding]:
    model = enliven(ssd.Ssd300(80), 300).double().eval()
    for name, parameter in model.named_parameters():
        if name.startswith("conf"):
            parameter.data *= 4  # So that some scores stand out.
    torch.save(model.state_dict(), folder / "ssd.pt")
    config: Config = {
        "model": {"name": "ssd", "backbone": BACKBONE, "num_classes": 80},
        "weights": folder / "ssd.pt",
    }
    yield Finding("SSD300: 22,894,902 parameters", abs(parameter_count(folder, config) - 22_894_902), 0)
    yield Finding("SSD300: 8,732 boxes", abs(len(ssd.default_boxes()) - 8732), 0)

    batch = random_batch([(300, 300)] * 3, [7, 0, 2], 80)
    with torch.no_grad():
        expected = [ssd.detections(*outputs) for outputs in zip(*model(batch["images"]), strict=True)]
    offsets, logits = model.train()(batch["images"])
    losses = [
        ssd.image_loss(offsets[i], logits[i], batch[f"{i}/boxes"], batch[f"{i}/labels"]) for i in range(3)
    ]
    loss = torch.stack(losses).mean()
    loss.backward()

    exact, tuned = (probe(folder, "detect", config | settings, batch) for settings in (EXACT, {}))
    theirs = {f"{i}/{key}": value for i, found in enumerate(expected) for key, value in found.items()}
    error = max(relative_error(exact[name], value) for name, value in theirs.items())
    yield Finding(
        f"SSD300: {sum(len(found['labels']) for found in expected)} detections, float64", error, 1e-8
    )
    for title, ours, limit in (("float64", exact, 1e-8), ("tuned float32", tuned, 1e-4)):
        yield Finding(
            f"SSD300: loss, {title}",
            relative_error(ours["loss/box"] + ours["loss/class"], loss.detach()),
            limit,
        )
    yield Finding("SSD300: worst gradient, float64", worst_error(exact, gradients(model), "gradient/"), 1e-8)


def pretrained_like_mask_rcnn() -> detection.MaskRCNN:
    """As torchvision builds it for pretrained weights: frozen norms, and the first stage not trained."""
    body = enliven(detection.backbone_utils.resnet.resnet50(), 96, small=("bn3.weight",))
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=3
    )
    backbone.body.load_state_dict(body.state_dict(), strict=False)
    model = detection.MaskRCNN(
        backbone,
        num_classes=91,
        rpn_post_nms_top_n_test=1000,
        box_batch_size_per_image=64,
        box_detections_per_img=30,
    )
    model.roi_heads.box_predictor.cls_score.weight.data *= 20
    model.roi_heads.mask_predictor.mask_fcn_logits.weight.data *= 3
    return model.eval()


def old_spelling(name: str) -> str:
    """Of torchvision before 0.13, as in its first COCO weights."""
    for level in range(4):
        name = name.replace(f"_blocks.{level}.0.", f"_blocks.{level}.")
        name = name.replace(f"mask_head.{level}.0.", f"mask_head.mask_fcn{level + 1}.")
    return name.replace("head.conv.0.0.", "head.conv.")


def compare_pictures(folder: Path, model: detection.MaskRCNN, config: Config) -> Iterator[Finding]:
    """From a file to pasted masks, in float32 with the tuned kernels."""
    pixels = torch.rand(3, 150, 200).mul(255).byte()
    functional.to_pil_image(pixels).save(folder / "picture.png")
    model.transform.min_size, model.transform.max_size = (150,), 200
    with torch.no_grad():
        [theirs] = model([pixels / 255])
    normalize = {"mean": model.transform.image_mean, "std": model.transform.image_std}
    path = write_config(folder, config | {"data": {"normalize": normalize}})
    ours = json.loads(output_of(PROGRAMS / "dtengine", "predict", path, folder / "picture.png", "--json"))[
        "instances"
    ]
    title = f"Mask R-CNN, predict, {len(ours)} detections"
    for key, name in (("box", "boxes"), ("score", "scores")):
        yield Finding(
            f"{title}: {name}", relative_error(torch.tensor([each[key] for each in ours]), theirs[name]), 1e-4
        )
    masks = torch.from_numpy(numpy.stack([run_lengths.decode(each["mask"]) for each in ours])).bool()
    expected = theirs["masks"][:, 0] > 0.5
    yield Finding(
        f"{title}: share of mask pixels that differ", float((masks ^ expected).sum() / expected.sum()), 1e-4
    )


def check_mask_rcnn(folder: Path) -> Iterator[Finding]:
    model = pretrained_like_mask_rcnn()
    state = {old_spelling(name): tensor for name, tensor in model.state_dict().items()}
    torch.save(state, folder / "old.pth", _use_new_zipfile_serialization=False)
    torch.save(model.state_dict(), folder / "new.pth")
    options = {
        "name": "mask_rcnn",
        "backbone": BACKBONE,
        "num_classes": 90,
        "roi_samples": 64,
        "max_detections": 30,
    }
    config: Config = {"model": options, "weights": folder / "new.pth"}
    yield Finding("Mask R-CNN: 44,401,393 parameters", abs(parameter_count(folder, config) - 44_401_393), 0)
    first_release = copy.deepcopy(model)
    detection._utils.overwrite_eps(first_release, 0.0)
    yield from compare_pictures(folder, first_release, config | {"weights": folder / "old.pth"})

    sizes = [(160, 192), (130, 170)]
    batch = random_batch(sizes, [5, 3], 90)
    ours = probe(folder, "detect", config | EXACT, batch)
    images = ImageList(batch["images"], sizes)

    def run(targets: list[Tensors] | None) -> tuple[list[Tensors], Tensors]:
        maps = model.backbone(images.tensors)
        proposals, first_losses = model.rpn(images, maps, targets)
        found, second_losses = model.roi_heads(maps, proposals, sizes, targets)
        return found, first_losses | second_losses

    model.double()
    with torch.no_grad():
        expected = run(None)[0]
    for image, found in enumerate(expected):
        found |= {"labels": found["labels"] - 1, "masks": found["masks"][:, 0]}
        error = max(relative_error(ours[f"{image}/{name}"], value) for name, value in found.items())
        distinct = len(found["scores"].unique())
        yield Finding(f"Mask R-CNN, image {image}: detections and masks, float64", error, 1e-8)
        yield Finding(
            f"Mask R-CNN, image {image}: {distinct} distinct scores, of 20 needed", max(20 - distinct, 0), 0
        )

    # torchvision makes these labels float32, which would round its own loss.
    compute_loss = model.rpn.compute_loss
    model.rpn.compute_loss = lambda logits, offsets, labels, boxes: compute_loss(
        logits, offsets, [each.double() for each in labels], boxes
    )
    model.train()
    torch.manual_seed(0)  # The probe's seed, so both draw the same samples.
    targets = [
        {key: batch[f"{i}/{key}"] for key in ("boxes", "masks")} | {"labels": batch[f"{i}/labels"] + 1}
        for i in range(2)
    ]
    losses = run(targets)[1]
    torch.stack(list(losses.values())).sum().backward()
    names = {
        "objectness": "objectness",
        "rpn_box": "rpn_box_reg",
        "class": "classifier",
        "box": "box_reg",
        "mask": "mask",
    }
    for own, name in names.items():
        yield Finding(
            f"Mask R-CNN: {own} loss, float64",
            relative_error(ours[f"loss/{own}"], losses[f"loss_{name}"].detach()),
            1e-8,
        )
    yield Finding(
        "Mask R-CNN: worst gradient, float64", worst_error(ours, gradients(model), "gradient/"), 1e-8
    )
