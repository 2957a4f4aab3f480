"""What takes part in a race, and dtengine as one of those."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.rounds import say
from bench.workloads import OBJECTS, Setting
from peer import PROGRAMS, Config, output_of, write_config

DTENGINE = PROGRAMS / "dtengine"


@dataclass
class Contender:
    """It comes from a context, which keeps what it needs between rounds."""

    measure: Callable[[], float]  # One round, in images per second.
    peak_mb: float = 0  # Resident, in the largest process; or of tensors, on a GPU.
    parameters: int | None = None  # If it counts them.


@dataclass(frozen=True)
class Cost:
    parameters: int
    operations: float  # For an image, as direct convolutions would need them.


def dataset_of(setting: Setting) -> Config:
    workload = setting.workload
    if workload.detects:
        return {"name": "scenes", "objects": OBJECTS, "size": setting.pixels}
    if workload.segments:
        return {"name": "scenes", "annotations": "class_map", "size": setting.pixels}
    return {"name": "synthetic", "classes": workload.classes, "size": setting.pixels}


def config_of(setting: Setting) -> Config:
    workload = setting.workload
    size_key = {"vit": "image_size", "ssd": "size"}.get(workload.model["name"])
    sized = {size_key: setting.pixels} if size_key else {}
    return {
        "device": setting.device,
        "precision": setting.precision,
        "threads": setting.threads,
        "model": workload.model | sized | {"num_classes": workload.classes},
        "blocks": workload.blocks,
        "data": {"batch_size": setting.batch * setting.ranks, "train": {"dataset": dataset_of(setting)}},
        "optimizer": workload.optimizer,
        "train": {"length": "1 epoch"},
        "distributed": {"processes": setting.ranks},
    }


def bench_command(setting: Setting, folder: Path, program: Path = DTENGINE) -> list[str]:
    warmup, timed = setting.steps
    mode = "infer" if setting.infers else "train"
    config = write_config(folder, config_of(setting))
    return [
        str(program),
        "bench",
        str(config),
        f"--mode={mode}",
        f"--warmup={warmup}",
        f"--iterations={timed}",
    ]


def measured_by(output: str) -> dict[str, float]:
    """The one cell that `dtengine bench` printed."""
    (by_batch,) = json.loads(output)["metrics"].values()
    (cell,) = by_batch.values()
    return dict(cell)


def info_command(setting: Setting, folder: Path, program: Path) -> list[str | Path]:
    config = config_of(setting) | {"device": "cpu", "precision": "fp32", "distributed": {"processes": 1}}
    return [program, "info", write_config(folder, config), "--json", f"--size={setting.pixels}"]


def cost_of(setting: Setting) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        info = json.loads(output_of(*info_command(setting, Path(folder), DTENGINE)))
    if setting.infers:
        return Cost(info["fused_parameters"], 2 * info["fused_macs"])
    # Each product has two more in the backward pass, but the images need no gradient.
    first = next(layer["macs"] for layer in info["layers"] if layer["macs"])
    return Cost(info["parameters"], 2 * (3 * info["macs"] - first))


def has_workload(program: Path, setting: Setting) -> bool:
    """Status 2 is a refusal of the config. Any other failure shows when the program is timed."""
    with tempfile.TemporaryDirectory() as folder:
        command = info_command(setting, Path(folder), program)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 2:
        say(f"\n{program} lacks {setting.name}: {done.stderr.strip()}")
    return done.returncode != 2


def profile(setting: Setting) -> None:
    """The trace stays in the current folder, under the workload's name."""
    say(f"\n{setting.name}")
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(
            [*bench_command(setting, Path(name)), "--profile"],
            cwd=name,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        for trace in Path(name).glob("trace-*.json"):
            Path(f"{setting.name}-{trace.name}").write_bytes(trace.read_bytes())


def program_of(commit: str) -> Path:
    """Builds that commit, unless it has been built, or is the path of a program."""
    if Path(commit).is_file():
        return Path(commit).resolve()
    root = Path(__file__).resolve().parents[2]
    name = output_of("git", "-C", root, "rev-parse", "--short", commit).strip()
    clone = root / "build-earlier" / name
    if not clone.exists():
        output_of("git", "clone", "--shared", "--no-checkout", root, clone)
        output_of("git", "-C", clone, "checkout", name)
    say(f"building {name}")
    output_of(clone / "tools" / "dev", "build", "dtengine")
    return clone / "build" / "bin" / "dtengine"


def output_and_peak_mb(command: Sequence[str | Path]) -> tuple[str, float]:
    """A child's peak starts at its parent's, so the caller must not have imported PyTorch."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        text = "".join(process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
    return text, usage.ru_maxrss / 1024


@contextmanager
def dtengine(setting: Setting, *overrides: str, program: Path = DTENGINE) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*bench_command(setting, Path(folder), program), *overrides]

        def measure() -> float:
            output, peak_mb = output_and_peak_mb(command)
            found = measured_by(output)
            contender.peak_mb = max(contender.peak_mb, found.get("peak_device_mb", peak_mb))
            return found["images_per_second"]

        contender = Contender(measure)
        yield contender
