"""Photos to training crops on one core without a cache, beside torchvision."""

import itertools
import os
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision import transforms
from torchvision.transforms import v2

from bench.contenders import DTENGINE, measured_by
from bench.rounds import ratios, take_turns
from bench.speed import Field
from bench.tables import Table, figure, ratio_cell
from peer import Config, output_of, write_config

BATCH = 50
BATCHES = 5


@dataclass(frozen=True)
class Policy:
    ours: str
    theirs: str  # A class of torchvision.transforms, with the same defaults.


# What follows the crop and the flip.
POLICIES = {
    "a random crop and a flip": None,
    "those and RandAugment": Policy("rand_augment", "RandAugment"),
    "those and TrivialAugment": Policy("trivial_augment", "TrivialAugmentWide"),
}


def our_speed(folder: Path, images: Path, policy: Policy | None, program: Path) -> float:
    steps = [
        {"name": "random_resized_crop", "size": 224},
        "horizontal_flip",
        *([policy.ours] if policy else []),
    ]
    train = {"dataset": {"name": "image_folder", "root": images}, "transforms": steps}
    config: Config = {
        "device": "cpu",
        "threads": 1,
        "model": {"name": "resnet", "depth": 20},
        "data": {"batch_size": BATCH, "workers": 0, "train": train},
        "optimizer": "sgd",
        "train": {"length": "1 step"},
    }
    flags = ["--mode=data", "--warmup=1", f"--iterations={2 * BATCHES}"]
    return measured_by(output_of(program, "bench", write_config(folder, config), *flags))["images_per_second"]


def torchvision_loader(images: Path, policy: Policy | None, *, with_pillow: bool) -> Callable[[], float]:
    """As far as a batch of bytes, which is as far as ours goes."""
    library = transforms if with_pillow else v2
    steps = [library.RandomResizedCrop(224), library.RandomHorizontalFlip()]
    steps += [getattr(library, policy.theirs)()] if policy else []
    steps += [transforms.PILToTensor()] if with_pillow else []
    decoder: dict[str, Any] = (
        {} if with_pillow else {"loader": partial(torchvision.io.decode_image, mode="RGB")}
    )
    dataset = torchvision.datasets.ImageFolder(images, library.Compose(steps), **decoder)
    order = itertools.cycle(random.sample(range(len(dataset)), len(dataset)))

    def measure() -> float:
        start = time.perf_counter()
        for _ in range(BATCHES):
            torch.stack([dataset[next(order)][0] for _ in range(BATCH)])
        return BATCH * BATCHES / (time.perf_counter() - start)

    return measure


def compare_loading(folder: Path, images: Path, field: Field, rounds: int) -> Table:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    table = Table()
    for title, policy in POLICIES.items():
        ours = partial(our_speed, folder, images, policy)
        others: dict[str, Callable[[], float]] = {}
        if field.peers:
            others["torchvision with Pillow"] = torchvision_loader(images, policy, with_pillow=True)
            others["torchvision's own decoder"] = torchvision_loader(images, policy, with_pillow=False)
        if field.earlier:
            others["the earlier"] = partial(ours, field.earlier)
        speeds = take_turns(f"{title}: images/s", {"dtengine": partial(ours, DTENGINE)} | others, rounds)
        table.rows.append(
            {
                "Photos to 224 px, on one core": title,
                "Images/s": figure(statistics.median(speeds["dtengine"])),
            }
            | {f"Over {label}": ratio_cell(ratios(speeds["dtengine"], speeds[label])) for label in others}
        )
    return table
