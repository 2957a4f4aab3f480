"""Models, optimizers and schedules, step by step.

One flipped ReLU moves a whole network's float32 gradients, so those are compared in float64 on the plain
path. The tuned path is float32 only, and is held to PyTorch's float64 logits and loss.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers

from parity import EXACT, Finding, Tensors, enliven, probe, relative_error, resnet, save, worst_error
from peer import Config
from peer.models import basic_resnet

CLASSES = 10
STEPS = 10
STEPS_PER_EPOCH = 4
SMOOTHING = 0.1

MakeScheduler = Callable[[optim.Optimizer], schedulers.LRScheduler]


@dataclass(frozen=True)
class Recipe:
    """One way to train, in dtengine's words and in PyTorch's."""

    optimizer: Config
    make_optimizer: Callable[[nn.Module], optim.Optimizer]
    schedule: Config = field(default_factory=lambda: {"name": "constant"})
    make_scheduler: MakeScheduler = field(default=partial(schedulers.ConstantLR, factor=1))


def plain(name: str, kind: Callable[..., optim.Optimizer], **options: object) -> Recipe:
    """For options that have the same names in both."""
    return Recipe({"name": name, **options}, lambda model: kind(model.parameters(), **options))


def step_pytorch(model: nn.Module, recipe: Recipe, batches: Tensors) -> Tensors:
    model.double().eval()
    results = {"logits": model(batches["images"][0].double()).detach()}
    model.train()
    optimizer = recipe.make_optimizer(model)
    scheduler = recipe.make_scheduler(optimizer)
    losses, rates = [], []
    for images, labels in zip(batches["images"].double(), batches["labels"], strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels, label_smoothing=SMOOTHING)
        loss.backward()
        for name, parameter in model.named_parameters():
            if parameter.grad is not None:
                results.setdefault(f"gradient/{name}", parameter.grad.clone())
        if "clip_norm" in recipe.optimizer:
            nn.utils.clip_grad_norm_(model.parameters(), recipe.optimizer["clip_norm"])
        losses.append(loss.detach())
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    results |= {"losses": torch.stack(losses), "rates": torch.tensor(rates, dtype=torch.float64)}
    return results | {f"weight/{name}": tensor for name, tensor in model.state_dict().items()}


class Trial:
    """One model, one set of batches, and what PyTorch makes of them."""

    def __init__(self, folder: Path, depth: int, recipe: Recipe, steps: int, pixels: int) -> None:
        model = enliven(resnet(depth, CLASSES), pixels)
        self.folder = folder
        self.batches = {
            "images": torch.randn(steps, 4, 3, pixels, pixels),
            "labels": torch.randint(CLASSES, (steps, 4)),
        }
        self.config = {
            "device": "cpu",
            "model": {"name": "resnet", "depth": depth, "label_smoothing": SMOOTHING},
            "weights": save(model.state_dict(), folder / "weights.safetensors"),
            "data": {
                "batch_size": 4,
                "train": {"dataset": {"name": "synthetic", "length": 4 * STEPS_PER_EPOCH}},
            },
            "optimizer": recipe.optimizer,
            "schedule": recipe.schedule,
            "train": {"length": f"{steps} steps"},
        }
        self.theirs = step_pytorch(model, recipe, self.batches)

    def plain_float64(self) -> Tensors:
        return probe(self.folder, "steps", self.config | EXACT, self.batches)

    def tuned_float32(self) -> Tensors:
        return probe(self.folder, "steps", self.config, self.batches)


SGD = plain("sgd", optim.SGD, lr=0.01, momentum=0.9, weight_decay=0.01)


def check_models(folder: Path) -> Iterator[Finding]:
    benched, reference, images = basic_resnet(18, CLASSES), resnet(18, CLASSES), torch.randn(2, 3, 64, 64)
    benched.load_state_dict(reference.state_dict())
    with torch.no_grad():
        error = relative_error(benched(images), reference(images))
    yield Finding("the ResNet-18 that bench times is torchvision's", error, 0)

    for depth, pixels in ((18, 224), (50, 96), (20, 32)):
        trial = Trial(folder, depth, SGD, steps=1, pixels=pixels)
        exact, tuned = trial.plain_float64(), trial.tuned_float32()
        name = f"ResNet-{depth}, {pixels} px"
        for what in ("logits", "losses"):
            yield Finding(f"{name}: {what}, float64", relative_error(exact[what], trial.theirs[what]), 1e-8)
            yield Finding(
                f"{name}: {what}, tuned float32", relative_error(tuned[what], trial.theirs[what]), 1e-4
            )
        yield Finding(f"{name}: worst gradient, float64", worst_error(exact, trial.theirs, "gradient/"), 1e-8)


def grouped_sgd(model: nn.Module) -> optim.Optimizer:
    model.get_submodule("layer1").requires_grad_(False).eval()
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    head = trained.pop("fc.weight")
    groups: list[Config] = [
        {"params": [parameter for parameter in trained.values() if parameter.ndim > 1], "weight_decay": 0.01},
        {"params": [parameter for parameter in trained.values() if parameter.ndim == 1]},
        {"params": [head], "lr": 0.03, "weight_decay": 0.1},
    ]
    return optim.SGD(groups, lr=0.01, momentum=0.9)


def larc_sgd(model: nn.Module, clips: bool) -> optim.Optimizer:
    """LARC by its definition, around an SGD without decay."""
    optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def control(*_: object) -> None:
        for parameter in model.parameters():
            weight, gradient = parameter.detach(), parameter.grad
            if gradient is not None and weight.norm() > 0 and gradient.norm() > 0:
                rate = 0.002 * weight.norm() / (gradient.norm() + 0.01 * weight.norm() + 1e-8)
                gradient.add_(weight, alpha=0.01).mul_((rate / 0.01).clamp_max(1) if clips else rate)

    optimizer.register_step_pre_hook(control)
    return optimizer


def check_optimizers(folder: Path) -> Iterator[Finding]:
    grouped = {
        "decay_biases": False,
        "decay_norms": False,
        "freeze": ["layer1"],
        "groups": [{"match": "fc.weight", "lr_scale": 3, "weight_decay": 0.1}],
        "clip_norm": 5,
    }
    recipes = {
        "SGD": SGD,
        "SGD, Nesterov": plain("sgd", optim.SGD, lr=0.01, momentum=0.9, nesterov=True),
        "SGD, groups, freezing, clipping": Recipe(SGD.optimizer | grouped, grouped_sgd),
        **{
            f"SGD, LARC, clip {clips}": Recipe(
                SGD.optimizer | {"larc": {"trust": 0.002, "clip": clips}}, partial(larc_sgd, clips=clips)
            )
            for clips in (True, False)
        },
        "Adam": plain("adam", optim.Adam, lr=1e-4, weight_decay=0.01),
        "AdamW": plain("adamw", optim.AdamW, lr=1e-4, betas=(0.8, 0.99)),
        "RMSprop": plain("rmsprop", optim.RMSprop, lr=1e-5, momentum=0.9, weight_decay=0.01),
    }
    for name, recipe in recipes.items():
        trial = Trial(folder, 18, recipe, STEPS, pixels=64)
        error = worst_error(trial.plain_float64(), trial.theirs, "weight/")
        yield Finding(f"{name}: worst weight after {STEPS} steps", error, 1e-8)


def behind(warmup: MakeScheduler, decay: MakeScheduler) -> MakeScheduler:
    return lambda optimizer: schedulers.SequentialLR(optimizer, [warmup(optimizer), decay(optimizer)], [3])


def check_schedules(folder: Path) -> Iterator[Finding]:
    warmups: dict[str, MakeScheduler] = {
        "linear": partial(schedulers.LinearLR, start_factor=0.1, total_iters=3),
        "constant": partial(schedulers.ConstantLR, factor=0.1, total_iters=3),
    }
    decays: dict[str, tuple[Config, MakeScheduler]] = {
        "constant": ({}, partial(schedulers.ConstantLR, factor=1)),
        "cosine": ({"min_lr": 0.001}, partial(schedulers.CosineAnnealingLR, T_max=STEPS - 3, eta_min=0.001)),
        "cosine_restarts": (
            {"period": "0.5 epochs", "growth": 2},
            partial(schedulers.CosineAnnealingWarmRestarts, T_0=2, T_mult=2),
        ),
        # PyTorch counts these from the end of warmup.
        "multi_step": (
            {"milestones": ["1.25 epochs", "8 steps"]},
            partial(schedulers.MultiStepLR, milestones=[2, 5]),
        ),
        "polynomial": ({"power": 2}, partial(schedulers.PolynomialLR, total_iters=STEPS - 3, power=2)),
    }
    for name, (options, decay) in decays.items():
        for shape, warmup in warmups.items():
            schedule = {
                "name": name,
                "warmup": {"length": "0.75 epochs", "shape": shape, "start_factor": 0.1},
            }
            recipe = Recipe(SGD.optimizer, SGD.make_optimizer, schedule | options, behind(warmup, decay))
            trial = Trial(folder, 20, recipe, STEPS, pixels=8)
            ours = trial.plain_float64()
            yield Finding(
                f"{name}, {shape} warmup: rates", relative_error(ours["rates"], trial.theirs["rates"]), 1e-12
            )
            yield Finding(
                f"{name}, {shape} warmup: worst weight", worst_error(ours, trial.theirs, "weight/"), 1e-8
            )
