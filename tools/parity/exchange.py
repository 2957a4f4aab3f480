"""Weights on their way from PyTorch, through training with blocks, and back."""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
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


class AttributeDict(dict[str, object]):
    """Trainers save their settings in classes of their own."""


def trainers_checkpoints(state: Tensors) -> dict[str, object]:
    """Each holds `state` as the weights to use."""
    other = {name: tensor * 2 for name, tensor in state.items()}
    body = {name: tensor for name, tensor in state.items() if not name.startswith("fc.")}
    head = {name: state[f"fc.{name}"] for name in ("weight", "bias")}
    children = {"conv1": "0", "bn1": "1"} | {f"layer{stage}": str(stage + 3) for stage in range(1, 5)}
    numbered = {
        children[name.split(".")[0]] + name[name.index(".") :]: tensor for name, tensor in body.items()
    }
    optimizer = {"state": {0: {"momentum_buffer": state["conv1.weight"]}}}
    in_mm = prefixed(body, "backbone.") | prefixed(head, "head.fc.")
    return {
        "Lightning's": {
            "state_dict": prefixed(state, "net.") | {"criterion.weight": torch.ones(CLASSES)},
            "hyper_parameters": AttributeDict(lr=0.1),
            "optimizer_states": [optimizer],
        },
        "timm's, with EMA": {"arch": "resnet18", "state_dict": other, "state_dict_ema": state},
        "torchvision's, with EMA": {
            "model": other,
            "model_ema": prefixed(state, "module.") | {"n_averaged": torch.tensor(3)},
            "optimizer": optimizer,
        },
        "MMEngine's, with EMA": {
            "meta": {},
            "state_dict": in_mm,
            "ema_state_dict": prefixed(other, "module."),
        },
        "MMCV's, with EMA": {
            "meta": {},
            "state_dict": in_mm
            | {"ema_backbone_" + name.replace(".", "_"): tensor for name, tensor in other.items()},
        },
        "dropout before the head": body | prefixed(head, "fc.1."),
        "a Sequential of children": prefixed(numbered, "features.") | prefixed(head, "classifier."),
        "a body within two wrappers": {
            "model": prefixed(body, "0.model.") | prefixed(head, "1.2."),
            "opt": optimizer,
        },
        "with a profiler's counts": state | {"total_ops": torch.zeros(1), "layer1.total_ops": torch.zeros(1)},
    }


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
    forms |= {
        name: partial(torch.save, checkpoint) for name, checkpoint in trainers_checkpoints(state).items()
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
        "data": {"batch_size": 8, "train": {"dataset": data}, "normalize": {"mean": 0, "std": 1}},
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
