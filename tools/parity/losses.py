"""Losses, distillation and Muon beside their counterparts in PyTorch."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn, optim
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from parity import EXACT, Finding, Tensors, enliven, probe, relative_error, resnet, save, worst_error
from parity.steps import Recipe, Trial
from peer import Config, write_config

BATCH = 6
PIXELS = 16
WEIGHTS = [0.5, 3.0, 1.0]


def step_config(folder: Path, dataset: Config, model: nn.Module) -> Config:
    return EXACT | {
        "device": "cpu",
        "model": {"name": "resnet", "depth": 20},
        "weights": save(model.state_dict(), folder / "weights.safetensors"),
        "data": {"batch_size": BATCH, "train": {"dataset": dataset}, "normalize": {"mean": 0, "std": 1}},
        "optimizer": "sgd",
        "train": {"length": "1 step"},
    }


def compare_step(name: str, ours: Tensors, model: nn.Module, loss: Tensor) -> Iterator[Finding]:
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = {
        f"gradient/{name}": each
        for name, each in zip(names, torch.autograd.grad(loss, parameters), strict=True)
    }
    yield Finding(f"{name}: loss", relative_error(ours["losses"][0], loss.detach()), 1e-10)
    yield Finding(f"{name}: worst gradient", worst_error(ours, gradients, "gradient/"), 1e-8)


def softmax_focal(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.nll_loss((1 - logits.softmax(1)) ** 2 * logits.log_softmax(1), labels, ignore_index=-1)


def dice(logits: Tensor, labels: Tensor) -> Tensor:
    terms = []
    for shares, truth in zip(logits.softmax(1), labels, strict=True):
        for label, share in enumerate(shares[:, truth >= 0]):
            own = truth[truth >= 0] == label
            terms.append(1 - (2 * share[own].sum() + 1) / (share.sum() + own.sum() + 1))
    return torch.stack(terms).mean()


def check_losses(folder: Path) -> Iterator[Finding]:
    model = enliven(resnet(20, 3), PIXELS).double()
    images, labels = torch.randn(BATCH, 3, PIXELS, PIXELS).double(), torch.arange(BATCH) % 3
    flags, weights = torch.rand(BATCH, 3).round().double(), torch.tensor(WEIGHTS).double()
    single = step_config(folder, {"name": "synthetic", "classes": 3}, model)
    several = step_config(folder, {"name": "scenes", "annotations": "multi_hot"}, model)
    given = {"images": images[None], "labels": labels[None]}
    tagged = {"images": images[None], "field/multi_hot": flags[None]}

    teacher = enliven(resnet(32, 3), PIXELS).double().eval()
    taught = teacher(images).detach() / 4
    (folder / "teacher").mkdir()
    teacher_config = step_config(folder / "teacher", {"name": "synthetic", "classes": 3}, teacher) | {
        "model": {"name": "resnet", "depth": 32}
    }
    distill = {"teacher": write_config(folder / "teacher", teacher_config), "temperature": 4, "weight": 0.9}

    def distilled(logits: Tensor) -> Tensor:
        soft = functional.kl_div((logits / 4).log_softmax(1), taught.softmax(1), reduction="batchmean")
        return 0.1 * functional.cross_entropy(logits, labels) + 0.9 * 16 * soft

    cases: dict[str, tuple[Config, Tensors, Callable[[Tensor], Tensor]]] = {
        "weighted cross-entropy": (
            single | {"loss": {"name": "cross_entropy", "class_weights": WEIGHTS}},
            given,
            lambda logits: functional.cross_entropy(logits, labels, weights),
        ),
        "softmax focal loss": (
            single | {"loss": "focal"},
            given,
            lambda logits: softmax_focal(logits, labels),
        ),
        "weighted BCE": (
            several | {"loss": {"name": "bce", "class_weights": WEIGHTS}},
            tagged,
            lambda logits: functional.binary_cross_entropy_with_logits(logits, flags, pos_weight=weights),
        ),
        "sigmoid focal loss": (
            several | {"loss": {"name": "focal", "alpha": 0.25}},
            tagged,
            lambda logits: sigmoid_focal_loss(logits, flags, reduction="mean"),
        ),
        "distillation": (single | {"distill": distill}, given, distilled),
    }
    for name, (config, batch, loss) in cases.items():
        yield from compare_step(name, probe(folder, "steps", config, batch), model, loss(model(images)))
    yield from check_pixel_losses(folder)


def check_pixel_losses(folder: Path) -> Iterator[Finding]:
    """With group norms the logits are the same in training. The head's bias gets their summed gradient."""
    config = EXACT | {
        "device": "cpu",
        "model": {
            "name": "unet",
            "width": 32,
            "norm": "group",
            "backbone": {"name": "resnet", "depth": 20, "base_width": 32, "norm": "group"},
        },
        "data": {"batch_size": BATCH, "train": {"dataset": {"name": "scenes", "annotations": "class_map"}}},
        "optimizer": "sgd",
        "train": {"length": "1 step"},
    }
    labels = torch.randint(-1, 4, (BATCH, PIXELS, PIXELS))
    batch = {"images": torch.randn(1, BATCH, 3, PIXELS, PIXELS), "field/class_map": labels[None]}
    weights = [*WEIGHTS, 2.0]
    cases: dict[str, tuple[Config, Callable[[Tensor, Tensor], Tensor]]] = {
        "weighted cross-entropy": (
            {"name": "cross_entropy", "class_weights": weights},
            nn.CrossEntropyLoss(torch.tensor(weights).double(), ignore_index=-1),
        ),
        "focal loss": ({"name": "focal"}, softmax_focal),
        "Dice loss": ({"name": "dice"}, dice),
    }
    for name, (options, counterpart) in cases.items():
        ours = probe(folder, "steps", config | {"loss": options}, batch)
        logits = ours["logits"].requires_grad_()
        loss = counterpart(logits, labels)
        gradient = torch.autograd.grad(loss, logits)[0].sum((0, 2, 3))
        yield Finding(f"{name} of pixels: loss", relative_error(ours["losses"][0], loss.detach()), 1e-10)
        yield Finding(
            f"{name} of pixels: the head's gradient",
            relative_error(ours["gradient/head.bias"], gradient),
            1e-8,
        )


def check_muon(folder: Path) -> Iterator[Finding]:
    """PyTorch's takes only matrices, so it steps on flattened copies of the kernels."""
    for adjust in ("original", "match_rms_adamw"):
        start: Tensors = {}

        def muon_and_adamw(model: nn.Module, adjust: str = adjust, start: Tensors = start) -> optim.Optimizer:
            start |= copy.deepcopy(
                {f"weight/{name}": each.detach() for name, each in model.named_parameters()}
            )
            flat = {each: each.detach().flatten(1) for each in model.parameters() if each.ndim > 1}
            muon = optim.Muon(flat.values(), lr=1e-3, adjust_lr_fn=adjust)
            adamw = optim.AdamW(
                [each for each in model.parameters() if each.ndim == 1], lr=1e-3, weight_decay=0.1
            )

            def step_matrices(*_: object) -> None:
                for parameter, matrix in flat.items():
                    matrix.grad = None if parameter.grad is None else parameter.grad.flatten(1)
                    parameter.grad = None
                muon.step()

            adamw.register_step_pre_hook(step_matrices)
            return adamw

        trial = Trial(
            folder, 20, Recipe({"name": "muon", "adjust_lr": adjust}, muon_and_adamw), steps=3, pixels=PIXELS
        )
        ours = trial.plain_float64()
        moves = [{name: after[name] - each for name, each in start.items()} for after in (ours, trial.theirs)]
        yield Finding(
            f"Muon, {adjust}: worst change of a weight in 3 steps", worst_error(moves[0], moves[1], ""), 1e-8
        )
