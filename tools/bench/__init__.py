"""Training speed beside PyTorch's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    depth: int
    pixels: int
    batch: int
    classes: int
    warmup: int
    iterations: int


WORKLOADS = {
    "resnet20": Workload(depth=20, pixels=32, batch=128, classes=10, warmup=3, iterations=10),
    "resnet18": Workload(depth=18, pixels=224, batch=32, classes=1000, warmup=2, iterations=2),
}
SGD = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
