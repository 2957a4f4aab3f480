"""dtengine's U-Net on torchvision's ResNet-18, as segmentation_models.pytorch would build it."""

import torch
import torchvision
from torch import Tensor, nn


def conv_layer(in_width: int, width: int) -> list[nn.Module]:
    return [
        nn.Conv2d(in_width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    ]


class Unet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        resnet = torchvision.models.resnet18()
        stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu)
        first = nn.Sequential(resnet.maxpool, resnet.layer1)
        self.encoder = nn.ModuleList([stem, first, resnet.layer2, resnet.layer3, resnet.layer4])
        self.decoder = nn.ModuleList(
            nn.Sequential(*conv_layer(2 * width + skip, width), *conv_layer(width, width))
            for width, skip in ((256, 256), (128, 128), (64, 64), (32, 64), (16, 3))
        )
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = [images]
        for stage in self.encoder:
            maps.append(stage(maps[-1]))
        x = maps.pop()
        for stage, skip in zip(self.decoder, reversed(maps), strict=True):
            x = stage(torch.cat([nn.functional.interpolate(x, skip.shape[2:]), skip], 1))
        logits: Tensor = self.head(x)
        return logits
