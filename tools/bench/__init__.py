"""Speed beside PyTorch's."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

SGD = {"lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}


@dataclass(frozen=True)
class Workload:
    depth: int
    pixels: int
    batch: int  # For each rank.
    classes: int
    cpu_steps: tuple[int, int]  # For warmup, and timed.


WORKLOADS = {
    "resnet20": Workload(depth=20, pixels=32, batch=128, classes=10, cpu_steps=(3, 10)),
    "resnet18": Workload(depth=18, pixels=224, batch=32, classes=1000, cpu_steps=(2, 2)),
}


@dataclass(frozen=True)
class Setting:
    """What both sides of a comparison are given."""

    name: str
    threads: int
    ranks: int = 1
    device: str = "cpu"
    precision: str = "fp32"

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def steps(self) -> tuple[int, int]:
        return self.workload.cpu_steps if self.device == "cpu" else (30, 200)


def report_speeds(title: str, measures: Mapping[str, Callable[[], float]], rounds: int) -> list[float]:
    """Takes them in turn, so that a noisy machine treats them alike, and gives their medians."""
    speeds: dict[str, list[float]] = {label: [] for label in measures}
    for _ in range(rounds):
        for label, measure in measures.items():
            speeds[label].append(measure())
    print(f"\n{title}\nimages/s: median of {rounds} rounds (least to most)")
    for label, values in speeds.items():
        print(f"  {label:32}{statistics.median(values):8.1f}  ({min(values):.1f} to {max(values):.1f})")
    return [statistics.median(values) for values in speeds.values()]
