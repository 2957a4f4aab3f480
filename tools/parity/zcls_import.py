"""`dtengine import zcls`, against ZCls itself: its checkpoints' logits, learning rates and LMDB files."""

import importlib
import io
import os
import pickle
import subprocess
import sys
import types
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import lmdb
import torch
import yaml
from torch import nn
from torchvision.transforms import functional

from parity import Finding, enliven, probe, relative_error
from peer import PROGRAMS, Config, output_of

PACKAGES = ("zcls==0.15.2", "yacs==0.1.8", "thop==0.1.1.post2209072238", "resnest==0.0.6b20210114")
PIXELS = 64

RESNET = ["MODEL.RECOGNIZER.NAME", "ResNet", "MODEL.BACKBONE.NAME", "ResNet", "MODEL.HEAD.FEATURE_DIMS", 512]
MOBILE = [
    *(
        "MODEL.RECOGNIZER.NAME",
        "MobileNetV2",
        "MODEL.BACKBONE.NAME",
        "MobileNetV2",
        "MODEL.ACT.TYPE",
        "ReLU6",
    ),
    *("MODEL.BACKBONE.BASE_PLANES", 32, "MODEL.HEAD.FEATURE_DIMS", 1280),
]
ATTENTIONS = (
    "SqueezeAndExcitationBlock2D",
    "GlobalContextBlock2D",
    "NonLocal2DEmbeddedGaussian",
    "SimplifiedNonLocal2DEmbeddedGaussian",
)
BLOCKS = (("RepVGGBlock",), ("ACBlock",), ("DiverseBranchBlock",), ("RepVGGBlock", "ACBlock"))
# What ZCls's own configs leave untried.
MODELS: dict[str, list[Any]] = {
    **{
        kind: [
            *RESNET,
            "MODEL.ATTENTION.ATTENTION_TYPE",
            kind,
            "MODEL.ATTENTION.WITH_ATTENTIONS",
            (0, (0, 1), 1, 0),
        ]
        for kind in ATTENTIONS
    },
    **{f"ResNet with {', '.join(each)}": [*RESNET, "MODEL.CONV.ADD_BLOCKS", each] for each in BLOCKS},
    **{
        f"MobileNetV2 with {', '.join(each)}": [*MOBILE, "MODEL.CONV.ADD_BLOCKS", each] for each in BLOCKS[:3]
    },
    "GroupNorm": [*RESNET, "MODEL.NORM.TYPE", "GroupNorm"],
}
WARMUP = ["LR_SCHEDULER.IS_WARMUP", True, "LR_SCHEDULER.WARMUP.ITERATION", 3]
STEPS = ["LR_SCHEDULER.MULTISTEP_LR.MILESTONES", [2, 5]]
COSINE = ["LR_SCHEDULER.NAME", "CosineAnnealingLR"]
SCHEDULES: dict[str, list[Any]] = {
    "MultiStepLR": STEPS,
    "MultiStepLR after warmup": [*STEPS, *WARMUP],
    "cosine": COSINE,
    "cosine after warmup": [*COSINE, *WARMUP],
    "cosine after warmup with a multiplier": [*COSINE, *WARMUP, "LR_SCHEDULER.WARMUP.MULTIPLIER", 4.0],
}


def install_zcls() -> None:
    """Without its dependencies, which are of 2021, and with stand-ins for what torchvision has dropped."""
    target = Path(os.environ["DTENGINE_CACHE"]) / "zcls-0.15.2"
    if not target.exists():
        output_of(
            sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, *PACKAGES
        )
    sys.path.append(str(target))
    for family in ("resnet", "mobilenet", "mobilenetv2", "mobilenetv3", "shufflenetv2", "mnasnet"):
        vars(importlib.import_module(f"torchvision.models.{family}")).update(model_urls={}, _MODEL_URLS={})
    for name in ("torchvision.models.utils", "simplejson"):
        vars(sys.modules.setdefault(name, types.ModuleType(name))).setdefault(
            "load_state_dict_from_url", None
        )


def settings_of(file: Path | None, changes: list[Any]) -> Any:  # noqa: ANN401
    from zcls.config import get_cfg_defaults

    settings = get_cfg_defaults()
    if file:
        settings.merge_from_file(str(file))
    settings.merge_from_list([*changes, "MODEL.RECOGNIZER.PRETRAINED_REMOTE", False])
    settings.MODEL.CONV.ADD_BLOCKS = (
        settings.MODEL.CONV.ADD_BLOCKS or ()
    )  # Its RepVGG fails on the default, None.
    return settings


def build(settings: Any) -> nn.Module:  # noqa: ANN401
    from zcls.model.recognizers.build import build_recognizer

    with redirect_stdout(io.StringIO()):
        model: nn.Module = build_recognizer(settings, torch.device("cpu"))
    return model


def imported(folder: Path, file: Path) -> Config | str:
    """Or why it is refused."""
    out = folder / "imported.yaml"
    out.unlink(missing_ok=True)
    done = subprocess.run(
        [PROGRAMS / "dtengine", "import", "zcls", file, "--out", out],
        capture_output=True,
        text=True,
        check=False,
    )
    return dict(yaml.safe_load(out.read_text())) if done.returncode == 0 else done.stderr


def dumped(folder: Path, settings: Any) -> Path:  # noqa: ANN401
    (folder / "dumped.yaml").write_text(settings.dump())
    return folder / "dumped.yaml"


def compare_logits(folder: Path, title: str, file: Path, settings: Any, model: nn.Module) -> Finding:  # noqa: ANN401
    """From a checkpoint as training saves it, with its optimizer and its scheduler."""
    from zcls.optim.lr_schedulers.build import build_lr_scheduler
    from zcls.util.checkpoint import CheckPointer

    config = imported(folder, file)
    if isinstance(config, str):
        return Finding(f"{title}: {config}", float("inf"), 0)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    settings.LR_SCHEDULER.IS_WARMUP = True
    CheckPointer(
        model, optimizer, build_lr_scheduler(settings, optimizer), str(folder), save_to_disk=True
    ).save("model", cur_epoch=1)
    images = torch.randn(2, 3, PIXELS, PIXELS)
    with torch.no_grad():
        (expected,) = model.double().eval()(images.double()).values()
    ours = probe(
        folder, "logits", config | {"device": "cpu", "weights": folder / "model.pth"}, {"images": images}
    )["logits"]
    # Or a network that had lost its input on the way would pass.
    feels_input = relative_error(*expected) > 1e-3
    return Finding(f"{title}: logits", relative_error(ours, expected) if feels_input else float("inf"), 1e-4)


def lively(model: nn.Module) -> nn.Module:
    """As `zoo.like_trained`."""
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear) and ("excitation" in name or "select" in name):
            nn.init.normal_(layer.weight, 0, 0.5 / layer.in_features**0.5)
    return enliven(
        model,
        PIXELS,
        small=(
            "bn3.weight",
            "rbr_dense.bn.weight",
            "rbr_1x1.bn.weight",
            "w_z.1.weight",
            "w_theta.weight",
            "w_k.weight",
        ),
    )


def check_models(folder: Path) -> Iterator[Finding]:
    for title, changes in MODELS.items():
        settings = settings_of(None, changes)
        yield compare_logits(
            folder, f"ZCls {title}", dumped(folder, settings), settings, lively(build(settings))
        )

    from zcls.model.conv_helper import fuse_repvgg_block

    fused = lively(build(settings_of(None, MODELS["ResNet with RepVGGBlock"]))).eval()
    fuse_repvgg_block(fused)
    plain = settings_of(None, RESNET)
    yield compare_logits(folder, "ZCls ResNet, fused by ZCls", dumped(folder, plain), plain, fused)


def check_configs(folder: Path, files: list[Path]) -> Iterator[Finding]:
    for file in files:
        settings = settings_of(file, [])
        try:
            model = lively(build(settings))
        except (KeyError, RuntimeError, ValueError) as error:
            print(f"ZCls cannot run {file.name}: {error!r}")
            continue
        if not any(isinstance(layer, nn.Conv3d) for layer in model.modules()):
            yield compare_logits(folder, file.name, file, settings, model)


def check_schedules(folder: Path) -> Iterator[Finding]:
    from zcls.optim.lr_schedulers.build import build_lr_scheduler

    epochs, steps = 12, 3
    for title, changes in SCHEDULES.items():
        settings = settings_of(None, [*RESNET, *changes, "TRAIN.MAX_EPOCH", epochs])
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], settings.OPTIMIZER.LR)
        scheduler = build_lr_scheduler(settings, optimizer)
        rates = []
        for _ in range(epochs):
            rates += [optimizer.param_groups[0]["lr"]] * steps
            optimizer.step()
            scheduler.step()
        config = imported(folder, dumped(folder, settings))
        assert not isinstance(config, str), config
        data = {"batch_size": 2, "train": {"dataset": {"name": "synthetic", "length": 2 * steps}}}
        batches = {
            "images": torch.randn(len(rates), 2, 3, 8, 8),
            "labels": torch.zeros(len(rates), 2, dtype=torch.long),
        }
        small = {"device": "cpu", "model": {"name": "resnet", "depth": 20}, "data": data, "eval": {}}
        ours = probe(folder, "steps", config | small, batches)["rates"]
        yield Finding(
            f"ZCls {title}: every learning rate",
            float((ours / torch.tensor(rates, dtype=torch.float64) - 1).abs().max()),
            1e-9,
        )


def check_lmdb(folder: Path) -> Iterator[Finding]:
    pictures = [functional.to_pil_image(torch.rand(3, 20, 30)) for _ in range(12)]
    for protocol in (3, 4, 5):
        path = folder / f"{protocol}.lmdb"
        entries: dict[bytes, object] = {
            b"__keys__": [b"%d" % i for i in range(12)],
            b"__len__": 12,
            b"classes": ["b", "a"],
        }
        for index, picture in enumerate(pictures):
            picture.save(file := io.BytesIO(), "png")
            entries[b"%d" % index] = (file.getvalue(), index % 2)
        with (
            lmdb.open(str(path), subdir=False, map_size=2**40) as database,
            database.begin(write=True) as transaction,
        ):
            for key, value in entries.items():
                transaction.put(key, pickle.dumps(value, protocol))
        config = {
            "model": "resnet",
            "data": {"val": {"dataset": {"name": "lmdb", "file": path}, "transforms": "to_bgr"}},
        }
        ours = {
            int(name.rpartition("#")[2]): pixels for name, pixels in probe(folder, "pixels", config).items()
        }
        wrong = sum(
            not torch.equal(ours[i], functional.pil_to_tensor(each).flip(0).permute(1, 2, 0))
            for i, each in enumerate(pictures)
        )
        yield Finding(f"LMDB with pickle protocol {protocol}: pixels as BGR", wrong, 0)


def check_zcls(folder: Path, more: list[Path]) -> Iterator[Finding]:
    install_zcls()
    yield from check_schedules(folder)
    yield from check_lmdb(folder)
    yield from check_models(folder)
    yield from check_configs(folder, sorted(file for each in more for file in each.glob("*.yaml")))
