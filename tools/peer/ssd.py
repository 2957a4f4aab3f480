"""NVIDIA's SSD300 as its description has it, in plain loops wherever the engine has tensor operations."""

import itertools
import math

import torch
import torchvision
from torch import Tensor, nn
from torchvision import ops

CELLS = (38, 19, 10, 5, 3, 1)
STEPS = (8, 16, 32, 64, 100, 300)
SIZES = (21, 45, 99, 153, 207, 261, 315)
RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))


def default_boxes() -> Tensor:
    """Centres and sizes, as shares of the image."""
    boxes = []
    for level, cells in enumerate(CELLS):
        size, between = SIZES[level], math.sqrt(SIZES[level] * SIZES[level + 1])
        shapes = [(float(size), float(size)), (between, between)]
        for ratio in RATIOS[level]:
            wide = (size * math.sqrt(ratio), size / math.sqrt(ratio))
            shapes += [wide, wide[::-1]]
        for (width, height), row, column in itertools.product(shapes, range(cells), range(cells)):
            boxes.append([(column + 0.5) * STEPS[level], (row + 0.5) * STEPS[level], width, height])
    return (torch.tensor(boxes, dtype=torch.float64) / 300).clamp(0, 1)


class Ssd300(nn.Module):
    """With dtengine's names."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        resnet = torchvision.models.resnet50()
        resnet.layer3[0].conv2.stride = resnet.layer3[0].downsample[0].stride = (1, 1)
        self.backbone = nn.Sequential()
        for name, part in itertools.islice(resnet.named_children(), 7):
            self.backbone.add_module(name, part)
        widths = (1024, 512, 512, 256, 256, 256)
        self.additional_blocks = nn.ModuleList(
            nn.Sequential(
                *ops.Conv2dNormActivation(widths[i], inner, 1),
                *ops.Conv2dNormActivation(inner, widths[i + 1], 3, 2 if i < 3 else 1, 1 if i < 3 else 0),
            )
            for i, inner in enumerate((256, 256, 128, 128, 128))
        )
        shapes = [2 + 2 * len(ratios) for ratios in RATIOS]
        self.loc, self.conf = (
            nn.ModuleList(
                nn.Conv2d(width, count * values, 3, padding=1)
                for width, count in zip(widths, shapes, strict=True)
            )
            for values in (4, classes + 1)
        )
        self.values = classes + 1

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Offsets and logits, each [N, 8732, values]."""
        maps = [self.backbone(images)]
        for block in self.additional_blocks:
            maps.append(block(maps[-1]))
        offsets, logits = (
            torch.cat(
                [head(x).reshape(len(x), values, -1) for head, x in zip(heads, maps, strict=True)], 2
            ).mT
            for heads, values in ((self.loc, 4), (self.conf, self.values))
        )
        return offsets, logits


def image_loss(offsets: Tensor, logits: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
    if len(boxes) == 0:
        return (-logits.log_softmax(1)[:, 0]).topk(3).values.sum()
    defaults = default_boxes()
    overlaps = ops.box_iou(boxes / 300, ops.box_convert(defaults, "cxcywh", "xyxy"))
    best, nearest = overlaps.max(0)
    owners = {box: int(nearest[box]) for box in range(len(defaults)) if best[box] > 0.5}
    for truth in range(len(boxes)):
        owners[int(overlaps[truth].argmax())] = truth

    total = logits.new_zeros(())
    for box, truth in owners.items():
        wanted, default = ops.box_convert(boxes[truth] / 300, "xyxy", "cxcywh"), defaults[box]
        target = torch.cat(
            [10 * (wanted[:2] - default[:2]) / default[2:], 5 * (wanted[2:] / default[2:]).log()]
        )
        total = total + nn.functional.smooth_l1_loss(offsets[box], target, reduction="sum")
        total = total + nn.functional.cross_entropy(logits[box], labels[truth] + 1)
    background = -logits[[box for box in range(len(defaults)) if box not in owners]].log_softmax(1)[:, 0]
    return (total + background.topk(3 * len(owners)).values.sum()) / len(owners)


def detections(offsets: Tensor, logits: Tensor) -> dict[str, Tensor]:
    defaults = default_boxes()
    centres = offsets[:, :2] / 10 * defaults[:, 2:] + defaults[:, :2]
    boxes = 300 * ops.box_convert(
        torch.cat([centres, (offsets[:, 2:] / 5).exp() * defaults[:, 2:]], 1), "cxcywh", "xyxy"
    )
    found = []
    for label, scores in enumerate(logits.softmax(1).T[1:]):
        rows = scores.argsort(descending=True)[:200]
        rows = rows[scores[rows] > 0.05]
        found += [
            (float(scores[row]), label, int(row)) for row in rows[ops.nms(boxes[rows], scores[rows], 0.5)]
        ]
    best_scores, labels, best_rows = zip(*sorted(found, reverse=True)[:200], strict=True)
    return {
        "boxes": boxes[list(best_rows)],
        "labels": torch.tensor(labels),
        "scores": torch.tensor(best_scores, dtype=torch.float64),
    }
