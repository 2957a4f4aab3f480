"""PyTorch's counterparts of dtengine's models, from torchvision wherever it has them."""

from collections import OrderedDict

import torchvision
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock


def small_image_resnet(depth: int, classes: int) -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 16, 3, padding=1, bias=False), bn1=nn.BatchNorm2d(16), relu=nn.ReLU(inplace=True)
    )
    for stage, width in enumerate((16, 32, 64), start=1):
        blocks = [BasicBlock(width, width) for _ in range((depth - 2) // 6)]
        if stage > 1:
            shortcut = nn.Sequential(nn.Conv2d(width // 2, width, 1, 2, bias=False), nn.BatchNorm2d(width))
            blocks[0] = BasicBlock(width // 2, width, stride=2, downsample=shortcut)
        layers[f"layer{stage}"] = nn.Sequential(*blocks)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(64, classes))
    return nn.Sequential(layers)


def resnet(depth: int, classes: int) -> nn.Module:
    if depth in (20, 32, 56):
        return small_image_resnet(depth, classes)
    model: nn.Module = torchvision.models.get_model(f"resnet{depth}", num_classes=classes)
    return model


def avoid_strided_1x1_crash(model: nn.Module) -> None:
    """Takes dtengine's way round oneDNN's fault, but only where the fault has been seen."""

    def subsample(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return nn.functional.avg_pool2d(inputs[0], 1, 2)

    for conv in model.modules():
        if (
            isinstance(conv, nn.Conv2d)
            and (conv.kernel_size, conv.stride) == ((1, 1), (2, 2))
            and conv.in_channels <= 48
        ):
            conv.stride = (1, 1)
            conv.register_forward_pre_hook(subsample)
