"""Weights on their way from PyTorch, through training with blocks, and back."""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms import functional

from parity import Finding, Tensors, enliven, probe, relative_error, resnet
from peer import PROGRAMS, output_of, write_config

CLASSES = 4
PIXELS = 64


def prefixed(state: Tensors, prefix: str) -> Tensors:
    return {prefix + name: tensor for name, tensor in state.items()}


def check_saved_forms(folder: Path) -> Iterator[Finding]:
    model = enliven(resnet(18, CLASSES), PIXELS).eval()
    model.load_state_dict(model.bfloat16().half().float().state_dict())  # Values that every type can hold.
    state = model.state_dict()
    images = torch.randn(2, 3, PIXELS, PIXELS)
    expected = model(images).detach()
    extras = {"epoch": 3, "args": argparse.Namespace(lr=0.1), "score": torch.rand(1).numpy()[0]}
    forms: dict[str, Callable[[Path], None]] = {
        "bare": lambda path: torch.save(state, path),
        "the old format": lambda path: torch.save(state, path, _use_new_zipfile_serialization=False),
        "protocol 5": lambda path: torch.save(state, path, pickle_protocol=5),
        "a checkpoint of DDP": lambda path: torch.save(
            {"state_dict": prefixed(state, "module."), **extras}, path
        ),
        "a checkpoint, compiled": lambda path: torch.save(
            {"model": prefixed(state, "module._orig_mod.")}, path
        ),
        "parameters": lambda path: torch.save(model.state_dict(keep_vars=True), path),
        "half": lambda path: torch.save({name: tensor.half() for name, tensor in state.items()}, path),
        "channels last": lambda path: torch.save(
            model.to(memory_format=torch.channels_last).state_dict(),  # type: ignore[call-overload]
            path,
        ),
    }
    for name, write in forms.items():
        write(folder / "weights.pth")
        config = {"model": {"name": "resnet", "num_classes": CLASSES}, "weights": folder / "weights.pth"}
        ours = probe(folder, "logits", config, {"images": images})["logits"]
        yield Finding(f"torch.save, {name}: logits", relative_error(ours, expected), 1e-4)


def check_round_trip(folder: Path) -> Iterator[Finding]:
    model = enliven(resnet(18, CLASSES), PIXELS)
    start = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    torch.save(start, folder / "start.pt")
    data = {"name": "synthetic", "size": PIXELS, "classes": CLASSES, "length": 64}
    config = {
        "output_dir": folder / "run",
        "model": "resnet",
        "weights": folder / "start.pt",
        "blocks": ["repvgg", "acblock"],
        "data": {"batch_size": 8, "train": {"dataset": data}},
        "optimizer": {"name": "sgd", "lr": 0.01, "momentum": 0.9},
        "train": {"length": "12 steps"},
    }
    program = PROGRAMS / "dtengine"
    output_of(program, "run", write_config(folder, config))
    picture = folder / "picture.png"
    functional.to_pil_image(torch.rand(3, PIXELS, PIXELS)).save(picture)

    def predicted(target: Path) -> torch.Tensor:
        return torch.tensor(
            json.loads(output_of(program, "predict", target, picture, "--json", "--logits"))["logits"]
        )

    readers: dict[str, Callable[[Path], Tensors]] = {"out.pt": torch.load, "out.safetensors": load_file}
    for name, read in readers.items():
        output_of(program, "export", folder / "run", "--out", folder / name)
        model.load_state_dict(read(folder / name), strict=True)
        theirs = model.eval()(functional.to_tensor(Image.open(picture))[None])[0].detach()
        yield Finding(
            f"{name} in torchvision, against predict on the run",
            relative_error(predicted(folder / "run"), theirs),
            1e-4,
        )
        yield Finding(
            f"{name} in torchvision, against predict on the file",
            relative_error(predicted(folder / name), theirs),
            1e-4,
        )
    yield Finding(
        "training changed the weights",
        float(torch.equal(model.state_dict()["fc.weight"], start["fc.weight"])),
        0,
    )


def check_exchange(folder: Path) -> Iterator[Finding]:
    yield from check_saved_forms(folder)
    yield from check_round_trip(folder)
