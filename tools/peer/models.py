"""ResNets that need no torchvision, which a GPU host may lack. Parity holds them to torchvision's."""

from collections import OrderedDict

from torch import Tensor, nn


class BasicBlock(nn.Module):
    def __init__(self, in_width: int, width: int) -> None:
        super().__init__()
        stride = 1 if in_width == width else 2
        self.conv1 = nn.Conv2d(in_width, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        projection = [nn.Conv2d(in_width, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*projection if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def basic_resnet(depth: int, classes: int, channels: int = 3) -> nn.Module:
    """ResNet-18, or one of the forms for small images."""
    widths, blocks = ((64, 128, 256, 512), 2) if depth == 18 else ((16, 32, 64), (depth - 2) // 6)
    kernel, stride = (7, 2) if depth == 18 else (3, 1)
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(channels, widths[0], kernel, stride, kernel // 2, bias=False),
        bn1=nn.BatchNorm2d(widths[0]),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1) if depth == 18 else nn.Identity(),
    )
    for stage, width in enumerate(widths):
        first = BasicBlock(widths[max(stage - 1, 0)], width)
        layers[f"layer{stage + 1}"] = nn.Sequential(
            first, *(BasicBlock(width, width) for _ in range(blocks - 1))
        )
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(widths[-1], classes))
    return nn.Sequential(layers)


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
