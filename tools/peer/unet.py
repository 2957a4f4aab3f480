"""dtengine's U-Net on torchvision's ResNet-18. It joins no map at stride 2, and the pixels at stride 1."""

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
        first = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1)
        self.encoder = nn.ModuleList([first, resnet.layer2, resnet.layer3, resnet.layer4])
        self.decoder = nn.ModuleList(
            nn.Sequential(*conv_layer(2 * width + skip, width), *conv_layer(width, width))
            for width, skip in ((256, 256), (128, 128), (64, 64), (32, 0), (16, 3))
        )
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        maps = []
        x = images
        for stage in self.encoder:
            x = stage(x)
            maps.append(x)
        for stage, skip in zip(self.decoder, [*maps[-2::-1], None, images], strict=True):
            if skip is None:
                x = stage(nn.functional.interpolate(x, scale_factor=2))
            else:
                x = stage(torch.cat([nn.functional.interpolate(x, skip.shape[2:]), skip], 1))
        logits: Tensor = self.head(x)
        return logits
