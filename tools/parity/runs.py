"""`dtengine run` itself, from image files to a weights file that torchvision loads."""

import json
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.io import write_png

from parity import Finding, relative_error, resnet, save
from peer import PROGRAMS, Config, output_of, write_config

CLASSES = 3
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def write_image_folder(root: Path, count: int, pixels: int) -> tuple[Tensor, Tensor]:
    """Returns the normalised images and their labels, in the data set's order."""
    images = torch.randint(256, (count, 3, pixels, pixels), dtype=torch.uint8)
    labels = torch.arange(count) * CLASSES // count
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(int(label))).mkdir(parents=True, exist_ok=True)
        write_png(image, str(root / str(int(label)) / f"{index:04}.png"))
    mean, std = torch.tensor([MEAN, STD], dtype=torch.float64).view(2, 3, 1, 1)
    return (images.double() / 255 - mean) / std, labels


def run_config(folder: Path, model: nn.Module, depth: int, batch_size: int) -> Config:
    """Plain SGD from the model's weights, through folder/images in order."""
    dataset = {"name": "image_folder", "root": folder / "images"}
    return {
        "output_dir": folder / "run",
        "device": "cpu",
        "model": {"name": "resnet", "depth": depth},
        "weights": save(model.state_dict(), folder / "weights.safetensors"),
        "data": {
            "batch_size": batch_size,
            "train": {"dataset": dataset, "sampler": "sequential"},
            "val": {"dataset": dataset, "allow_overlap": True},
            "normalize": {"mean": MEAN, "std": STD},
        },
        "optimizer": {"name": "sgd", "lr": 1e-4},
        "train": {"length": "1 epoch", "log_every": "1 step"},
    }


def logged(folder: Path, phase: str, key: str) -> Tensor:
    lines = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    return torch.tensor([line[key] for line in lines if line["phase"] == phase], dtype=torch.float64)


def check_run(folder: Path) -> Iterator[Finding]:
    images, labels = write_image_folder(folder / "images", count=36, pixels=64)
    model = resnet(18, CLASSES)
    config = write_config(folder, run_config(folder, model, depth=18, batch_size=12))
    output_of(PROGRAMS / "dtengine", "run", config, "train.accumulate=2")

    optimizer = torch.optim.SGD(model.double().parameters(), lr=1e-4)
    losses = torch.zeros(3, dtype=torch.float64)
    for piece in range(6):
        part = slice(6 * piece, 6 * piece + 6)
        loss = nn.functional.cross_entropy(model(images[part]), labels[part]) / 2
        loss.backward()
        losses[piece // 2] += loss.detach()
        if piece % 2 == 1:
            optimizer.step()
            optimizer.zero_grad()
    yield Finding(
        "run with accumulation: logged losses", relative_error(logged(folder, "train", "loss"), losses), 1e-4
    )

    model.load_state_dict(load_file(folder / "run" / "final.safetensors"), strict=True)
    logits = model.eval()(images).detach()
    scores = {
        "loss": nn.functional.cross_entropy(logits, labels),
        "top1": (logits.argmax(1) == labels).double().mean(),
    }
    for name, score in scores.items():
        yield Finding(
            f"final weights in torchvision: {name}",
            relative_error(logged(folder, "val", name)[0], score),
            1e-4,
        )
